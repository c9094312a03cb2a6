"""Reads the two files that an attempt writes for Klamm: its result and its progress.

The attempt may put anything in their place, and the keeper may have rights that it lacks. So only
a regular file of the attempt's user is read, and opening one never waits.
"""

import errno
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from klamm.executor.drivers.common.progress import END_BYTES, ProgressLine, last_line
from klamm.executor.drivers.common.results import (
    NOT_REGULAR,
    ResultError,
    check_result_size,
    result_text,
)

_NO_LINK_AND_NO_WAIT = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Outbox:
    def __init__(
        self, result: str, progress: str, uid: int | None, secrets: Collection[str]
    ) -> None:
        self._result_path = result
        self._progress_path = progress
        self._uid = uid
        self._secrets = secrets
        self._progress_version: tuple[int, int, int] | None = None
        self.progress: ProgressLine | None = None

    def result(self) -> str | None:
        """Raises `ResultError`."""
        try:
            with self._open_result() as file:
                size = os.fstat(file.fileno()).st_size
                check_result_size(size)
                return result_text(file.read(size), self._secrets)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            # These are what a link and a socket give.
            is_odd = error.errno in (errno.ELOOP, errno.ENXIO)
            raise ResultError(
                NOT_REGULAR if is_odd else f"cannot be read: {error.strerror}"
            ) from None

    def read_progress(self) -> bool:
        """Returns whether the file has been written since the last call."""
        with suppress(OSError, ResultError), self._open(self._progress_path) as file:
            status = os.fstat(file.fileno())
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            if version != self._progress_version:
                self._progress_version = version
                start = file.seek(max(0, status.st_size - END_BYTES))
                line = last_line(file.read(END_BYTES), self._secrets, is_whole=start == 0)
                self.progress = line or self.progress
                return True
        return False

    def remove(self) -> None:
        for path in (self._result_path, self._progress_path):
            with suppress(OSError):
                os.unlink(path)  # noqa: PTH108  # every attempt pays for this, and a Path is slow

    def _open_result(self) -> BinaryIO:
        try:
            return self._open(self._result_path)
        except PermissionError:
            # A `chmod -R` may have closed the scratch folder, which hides whether there is a
            # result. Root needs no rights, and must not be lured into changing any.
            if os.geteuid() == 0:
                raise
            Path(self._result_path).parent.chmod(stat.S_IRWXU)
            return self._open(self._result_path)

    def _open(self, path: str) -> BinaryIO:
        descriptor = os.open(path, _NO_LINK_AND_NO_WAIT)
        status = os.fstat(descriptor)
        is_regular = stat.S_ISREG(status.st_mode)
        # A hard link may lead to another's file.
        if is_regular and self._uid in (None, status.st_uid):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
        raise ResultError("belongs to another user" if is_regular else NOT_REGULAR)
