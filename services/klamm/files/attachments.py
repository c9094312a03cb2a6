"""Reads the small text files that are sent with a job."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISREG

from klamm_schemas.limits import MAX_FILE_BYTES, MAX_FILES

_SECRET = re.compile(
    r"(^|[._-])(secrets?|credentials?|passwords?)([._-]|$)|^id_[a-z0-9]+sa$|^id_ed25519$"
    r"|\.(env|pem|key)$",
    re.IGNORECASE,
)


class UnsendableError(Exception):
    """Its text is the file's path and the cause."""


def may_be_secret(name: str) -> bool:
    return _SECRET.search(Path(name).name) is not None


def is_inside(path: str, folder: str = ".") -> bool:
    """Once every link is followed."""
    return Path(path).resolve().is_relative_to(Path(folder).resolve())


def read_attachment(path: str) -> str:
    """Returns the text with its line endings as they are."""
    try:
        if not S_ISREG(Path(path).stat().st_mode):
            raise UnsendableError(f"{path} is not an ordinary file")
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UnsendableError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 10} KiB")
        text = data.decode()
    except OSError as error:
        raise UnsendableError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UnsendableError(f"{path} is binary, or is not text in UTF-8") from None
    if "\0" in text:
        raise UnsendableError(f"{path} is binary, or is not text in UTF-8")
    return text


def files_in(folder: str) -> tuple[list[str], list[str]]:
    """Returns the paths to send, and those left out since they may not be meant for others."""
    wanted: list[str] = []
    left_out: list[str] = []
    for path, is_wanted in _walk(folder, folder):
        (wanted if is_wanted else left_out).append(path)
        if len(wanted) > MAX_FILES:
            raise UnsendableError(f"{folder} holds more than the limit of {MAX_FILES} files")
    return wanted, left_out


def _walk(folder: str, top: str) -> Iterator[tuple[str, bool]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UnsendableError(f"{folder} cannot be read: {error.strerror}") from None
    for entry in entries:
        if entry.name == "__pycache__":
            continue
        if entry.name.startswith(".") or may_be_secret(entry.name):
            yield entry.path, False
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, top)
        else:
            yield entry.path, _is_file_within(entry, top)


def _is_file_within(entry: os.DirEntry[str], folder: str) -> bool:
    try:
        return entry.is_file() and is_inside(entry.path, folder)
    except OSError:
        return False
