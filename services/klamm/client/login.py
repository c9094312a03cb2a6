"""The user of a job that names none."""

import getpass

from klamm_schemas.names import as_user


def login_name() -> str | None:
    """None if there is no usable one, as in a container whose uid has no account."""
    try:
        return as_user(getpass.getuser())
    except (KeyError, OSError, ImportError, ValueError):
        return None
