"""Telling our processes from others, so that no stranger is signalled."""

from contextlib import suppress
from functools import cache
from io import FileIO
from pathlib import Path


def identity(pid: int) -> str | None:
    """Tells it from a later one with its pid. None if there is none, or only its zombie."""
    fields = stat_fields(pid)
    return f"{_boot_id()}/{fields[19]}" if fields and fields[0] != "Z" else None


def works_elsewhere(pid: int, file: Path) -> bool:
    """Whether the process works in, or a little beneath, another folder that has such a file.

    A file that lists processes goes with its folder when that is copied, and they do not.
    """
    directory = Path(f"/proc/{pid}/cwd")
    with suppress(OSError):
        # A keeper is in an attempt's scratch folder while it starts that attempt.
        for folder in (directory, directory / "..", directory / "../.."):
            if (folder / file.name).exists():
                return not folder.samefile(file.parent)
    return False


def stat_fields(pid: int) -> list[str]:
    """Those after the process's name: its state, its parent and so on."""
    try:
        return read_proc(f"{pid}/stat").rpartition(b")")[2].decode().split()
    except OSError:
        return []


def read_proc(name: str) -> bytes:
    """The keeper does this for every attempt, and with a `Path` it takes twice as long."""
    with FileIO(f"/proc/{name}") as file:
        return file.readall()


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
