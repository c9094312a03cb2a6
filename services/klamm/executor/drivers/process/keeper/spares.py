"""Scratch folders that attempts have left untouched, kept a moment for the next ones.

To make a folder and remove it takes a tenth of a very short attempt. To rename one takes little.
Every attempt pays for these calls, so they go without the methods of `Path`.
"""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from klamm.executor.drivers.process.keeper import scratch

_KEPT_S = 0.2

Stamp = tuple[int, int, int]


def stamp_of(folder: str) -> Stamp | None:
    """It changes with all that is done to the folder, unless the clock has not moved on yet."""
    with suppress(OSError):
        status = os.lstat(folder)
        return status.st_ino, status.st_mode, status.st_ctime_ns
    return None


class Spares:
    def __init__(self) -> None:
        self._folders: deque[tuple[float, str]] = deque()
        """Each with the time until which it is kept."""

    def keep(self, folder: str, stamp: Stamp, now: float) -> bool:
        """Only if it still has that stamp, and is empty."""
        with suppress(OSError):
            if stamp_of(folder) == stamp and not os.listdir(folder):  # noqa: PTH208
                self._folders.append((now + _KEPT_S, folder))
                return True
        return False

    def move_one_to(self, folder: str) -> bool:
        if not self._folders:
            return False
        _, spare = self._folders.pop()
        try:
            os.rename(spare, folder)  # noqa: PTH104
        except OSError:
            scratch.remove(Path(spare))
            return False
        return True

    def remove_old(self, now: float) -> list[float]:
        """Returns in how many seconds to call again, if any are left."""
        while self._folders:
            until, folder = self._folders[0]
            if until > now:
                return [until - now]
            self._folders.popleft()
            scratch.remove(Path(folder))
        return []
