"""Removes scratch folders, whatever their attempts have left in them.

`shutil.rmtree` recurses, takes a descriptor for each level, and gives up on a folder that is
read-only. This holds one folder open at a time, and climbs back through `..`.
"""

import os
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

SCRATCH = Path("scratch")

_FOLDER_BUT_NO_LINK = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Level(NamedTuple):
    name: str
    status: os.stat_result
    subfolders: list[str]
    """Those that are still to be removed."""


def folder_of(attempt: str) -> str:
    return f"{_absolute_root()}/{attempt.replace('/', '-')}"


@cache
def _absolute_root() -> str:
    return str(SCRATCH.absolute())


def remove_if_empty(folder: str) -> bool:
    with suppress(OSError):
        os.rmdir(folder)  # noqa: PTH106  # most attempts pay for this, and a Path is slow
        return True
    return False


def remove_leftovers() -> None:
    with suppress(OSError):
        for folder in list(SCRATCH.iterdir()):
            remove(folder)


def remove(folder: Path) -> None:
    """Removes as much as it may. It follows no link, and enters no other file system."""
    with suppress(OSError):
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink()
        else:
            _remove_below(folder.parent, folder.name)


def _remove_below(parent: Path, name: str) -> None:
    here = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        levels = [_Level("", os.fstat(here), [name])]
        while len(levels) > 1 or levels[0].subfolders:
            level = levels[-1]
            if level.subfolders:
                name = level.subfolders.pop()
                if (below := _open_subfolder(here, name, level.status.st_dev)) is not None:
                    here = _move(here, below)
                    levels.append(_Level(name, os.fstat(here), _remove_files(here)))
                continue
            levels.pop()
            here = _move(here, os.open("..", _FOLDER_BUT_NO_LINK, dir_fd=here))
            if not os.path.samestat(os.fstat(here), levels[-1].status):
                # Someone has moved the folder, so what is around it now is not the attempt's.
                return
            with suppress(OSError):
                os.rmdir(level.name, dir_fd=here)
    finally:
        os.close(here)


def _move(here: int, there: int) -> int:
    os.close(here)
    return there


def _open_subfolder(parent: int, name: str, device: int) -> int | None:
    with suppress(OSError):
        status = os.stat(name, dir_fd=parent, follow_symlinks=False)
        if status.st_dev != device:
            return None
        # Root needs no rights, and must not be lured into changing those of a link's target.
        if os.geteuid() != 0 and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(name, stat.S_IRWXU, dir_fd=parent)
        return os.open(name, _FOLDER_BUT_NO_LINK, dir_fd=parent)
    return None


def _remove_files(folder: int) -> list[str]:
    """Returns the names of its subfolders."""
    subfolders = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(entry.name)
                else:
                    os.unlink(entry.name, dir_fd=folder)
    return subfolders
