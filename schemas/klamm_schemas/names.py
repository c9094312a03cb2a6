"""What counts as text, and as a name. Apart from the models, which a client need not load."""

import re
from decimal import Decimal

from klamm_schemas.limits import MAX_NAME_LENGTH

_NAME = re.compile(r"\w[\w.:@+=-]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_text(value: object) -> str:
    if isinstance(value, str):
        # The search is slow, and most text is ASCII.
        if "\0" in value or (not value.isascii() and _SURROGATE.search(value)):
            raise ValueError("holds a NUL or a broken Unicode character")
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal):
        return str(value)
    if value is None:
        raise ValueError("has no value")
    raise ValueError(f"must be text, not {'a list' if isinstance(value, list) else 'a mapping'}")


def as_name(value: object) -> str:
    name = as_text(value)
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"is {len(name)} characters long; the limit is {MAX_NAME_LENGTH}")
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} is not a valid name; use letters, digits and _ . : @ + = -, "
            "and start with a letter, a digit or _"
        )
    return name


def as_user(value: object) -> str:
    """Looser than a name, since a login name may hold a space, a backslash or a dollar sign."""
    user = as_text(value)
    if not user.strip():
        raise ValueError("is empty")
    if len(user) > MAX_NAME_LENGTH:
        raise ValueError(f"is {len(user)} characters long; the limit is {MAX_NAME_LENGTH}")
    if not user.isprintable():
        raise ValueError("holds a character that cannot be printed")
    return user
