"""The file of named tokens and their roles. It holds their hashes, never the tokens."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import Field, model_validator

from klamm.errors import BadInputError, KlammError
from klamm_schemas.forms import Form, describe, refuse
from klamm_schemas.values import Name, User

Role = Literal["read", "submit", "admin"]


class Token(Form):
    name: Name
    role: Role
    queues: list[Name] = Field(default_factory=list)
    """Those that it may submit to. They are also the private queues that it may see."""
    user: User | None = None
    """Its jobs get this user, and it controls no others."""
    rate_limit: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.role == "submit" and not self.queues:
            refuse("the role submit needs at least one", "queues")
        if self.role == "admin" and self.queues:
            refuse("an admin is not limited to queues", "queues")
        if self.role != "submit" and self.user is not None:
            refuse(f"only the role submit is bound to a user, and this is {self.role}", "user")
        return self


class _Keyring(Form):
    version: Literal[1, "1"] = 1
    tokens: list[Token] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for field in ("name", "sha256"):
            if len({getattr(token, field) for token in self.tokens}) < len(self.tokens):
                refuse(f"two have the same {field}", "tokens")
        return self


def hash_of(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def read_keyring(path: Path) -> list[Token]:
    """A missing file counts as an empty keyring."""
    try:
        # Every value as text, so that a queue called `no` or `007` stays what it is.
        return _Keyring.model_validate(yaml.load(path.read_bytes(), yaml.BaseLoader) or {}).tokens
    except FileNotFoundError:
        return []
    except OSError as error:
        raise KlammError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise BadInputError(f"{path}: is not YAML: {' '.join(str(error).split())}") from None
    except ValueError as error:
        raise BadInputError(f"{path}: {describe(error)}") from None


def _inherit(fresh: Path, path: Path) -> None:
    """After an edit by root, the gateway's user must still be able to read it."""
    model = (path if path.exists() else path.parent).stat()
    if os.geteuid() == 0:
        os.chown(fresh, model.st_uid, model.st_gid)
    if path.exists():
        fresh.chmod(model.st_mode)
        with suppress(PermissionError):
            os.chown(fresh, -1, model.st_gid)


@contextmanager
def editing(path: Path) -> Iterator[list[Token]]:
    """Edits the keyring under a lock, and replaces it atomically so no gateway reads half of it."""
    try:
        with ExitStack() as stack:
            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            tokens = read_keyring(path)
            yield tokens
            entries = [token.model_dump(exclude_defaults=True) for token in tokens]
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as fresh:
                yaml.safe_dump({"version": 1, "tokens": entries}, fresh, sort_keys=False)
                fresh.flush()
                os.fsync(fresh.fileno())
            _inherit(Path(fresh.name), path)
            Path(fresh.name).replace(path)
    except OSError as error:
        raise KlammError(f"cannot write {path}: {error.strerror}") from None
