"""The gateway's token, kept in a file."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from klamm.errors import KlammError


def read_token(path: Path) -> str:
    try:
        return path.read_text().strip()
    except (OSError, UnicodeError) as error:
        raise KlammError(f"cannot read the token: {error}") from None


def ensure_token(path: Path) -> str:
    """Reads the token, or generates it if there is no file. The first gateway to write it wins."""
    if not path.exists():
        try:
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as fresh:
                print(secrets.token_urlsafe(32), file=fresh, flush=True)
                os.fsync(fresh.fileno())
                with suppress(FileExistsError):
                    path.hardlink_to(fresh.name)
        except OSError as error:
            raise KlammError(f"cannot write the token to {path}: {error.strerror}") from None
    return read_token(path)
