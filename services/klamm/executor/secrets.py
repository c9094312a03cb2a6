"""The values of the secrets that jobs name, from files that only this executor has."""

from contextlib import suppress
from pathlib import Path

from klamm.errors import BadInputError
from klamm_schemas.names import as_name

_MOST_BYTES = 64 * 1024


class SecretError(Exception):
    """Its message is shown to users, so it never quotes a file."""


class Secrets:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise BadInputError(f"KLAMM_SECRETS_DIR: {folder} is not a folder")
        self._folder = folder.absolute()

    def read(self, queue: str, name: str) -> str:
        """Reads the file on every call, so that a changed secret needs no restart."""
        try:
            # Names were checked when the job was accepted, but here they become paths.
            shared = self._folder / as_name(name)
            for path in (self._folder / as_name(queue or "default") / name, shared):
                with (
                    suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError),
                    path.open("rb") as file,
                ):
                    return _as_value(name, file.read(_MOST_BYTES + 1))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise SecretError(f"its node cannot read the secret {name}: {cause}") from None
        raise SecretError(f"its node has no secret {name} for queue {queue}")


def _as_value(name: str, data: bytes) -> str:
    if len(data) > _MOST_BYTES:
        raise SecretError(f"the secret {name} has more than {_MOST_BYTES} bytes")
    with suppress(UnicodeError):
        if b"\0" not in data:
            return data.decode().removesuffix("\n").removesuffix("\r")
    raise SecretError(f"the secret {name} is not text, so no variable can hold it")
