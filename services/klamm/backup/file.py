"""The backup file: a line that names the format, the SHA-256 of the rest, and the snapshot as
compressed MessagePack."""

import hashlib
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import DecodeError, msgpack

from klamm.backup.snapshot import Snapshot
from klamm.errors import BadInputError, KlammError

STANDARD_STREAM = "-"

_SIGNATURE = b"klamm backup "
_FIRST_LINE = _SIGNATURE + b"1\n"
_DIGEST_BYTES = 32


def write_snapshot(snapshot: Snapshot, file: IO[bytes]) -> None:
    body = zlib.compress(msgpack.encode(snapshot), level=1)
    file.writelines([_FIRST_LINE, hashlib.sha256(body).digest(), body])


def read_snapshot(name: str) -> Snapshot:
    try:
        if name == STANDARD_STREAM:
            return _read(sys.stdin.buffer, "standard input")
        with Path(name).open("rb") as file:
            return _read(file, name)
    except OSError as error:
        raise BadInputError(f"cannot read {name}: {error.strerror}") from None


@contextmanager
def replacing(name: str) -> Iterator[IO[bytes]]:
    """Yields a file that takes the name only once it is whole and on disk, so that a failed backup
    never costs an earlier one. Only its owner may read it, since jobs' variables are in it."""
    if name == STANDARD_STREAM:
        if sys.stdout.isatty():
            raise BadInputError("a backup is not text; name a file, or redirect standard output")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(os.path.realpath(name))
    try:
        if path.exists() and not path.is_file():
            raise BadInputError(f"{name} is not a regular file; write - for standard output")
        with tempfile.TemporaryDirectory(prefix=".klamm-backup-", dir=path.parent) as folder:
            fresh = Path(folder, path.name)
            fresh.touch(mode=0o600)
            with fresh.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            fresh.replace(path)
    except OSError as error:
        raise KlammError(f"cannot write {name}: {error.strerror}") from None


def _read(file: IO[bytes], name: str) -> Snapshot:
    first_line = file.readline(2 * len(_FIRST_LINE))
    if not (first_line.startswith(_SIGNATURE) and first_line.endswith(b"\n")):
        raise BadInputError(f"{name} is not a Klamm backup, or its start is damaged")
    if first_line != _FIRST_LINE:
        raise BadInputError(f"{name} has a format that this release does not know; upgrade Klamm")
    digest, body = file.read(_DIGEST_BYTES), file.read()
    if hashlib.sha256(body).digest() != digest:
        raise BadInputError(f"{name} is damaged or truncated: its checksum does not match")
    try:
        return msgpack.decode(zlib.decompress(body), type=Snapshot)
    except (zlib.error, DecodeError) as error:
        raise BadInputError(f"{name} is damaged: {error}") from None
