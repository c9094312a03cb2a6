"""Telling a process from a later one with the same pid, so that no stranger is signalled."""

from functools import cache
from pathlib import Path


def identity(pid: int) -> str | None:
    """None if there is no such process, or only its zombie."""
    fields = stat_fields(pid)
    return f"{_boot_id()}/{fields[19]}" if fields and fields[0] != "Z" else None


def stat_fields(pid: int) -> list[str]:
    """Those after the process's name: its state, its parent and so on."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
