"""Creates, joins, reads and removes an attempt's control groups."""

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_OF_SWAP = ("memory.swap.max", "memory.memsw.limit_in_bytes")
_OF_THE_LIMIT = ("memory.max", "memory.limit_in_bytes")


class GroupMemory(NamedTuple):
    """In bytes."""

    used: int
    peak: int
    """It is 0 with cgroup v2 before Linux 5.19."""
    cache: int
    """The part of `used` that holds files, and that the kernel can take back."""


class AttemptCgroups:
    def __init__(self, groups: dict[str, dict[str, str]]) -> None:
        self._groups = {Path(path): files for path, files in groups.items()}
        self._join_files: list[int] = []

    def prepare(self) -> None:
        for group, files in self._groups.items():
            group.mkdir(exist_ok=True)
            for name, value in files.items():
                _write(group / name, value)
            # In v1, moving one thread spares a lock that takes milliseconds.
            join_file = group / "tasks" if (group / "tasks").exists() else group / "cgroup.procs"
            self._join_files.append(os.open(join_file, os.O_WRONLY))

    def enter(self) -> None:
        """Called in the new process before its program runs, so that no child of it escapes."""
        for join_file in self._join_files:
            os.write(join_file, b"0")

    def close_join_files(self) -> None:
        while self._join_files:
            os.close(self._join_files.pop())

    def ran_out_of_memory(self) -> bool:
        return bool(self._counts("memory.events", "memory.oom_control").get("oom_kill"))

    def memory_limit(self) -> int | None:
        limits = (files.get(name) for files in self._groups.values() for name in _OF_THE_LIMIT)
        return next((int(limit) for limit in limits if limit), None)

    def memory(self) -> GroupMemory | None:
        if (used := self._read("memory.current", "memory.usage_in_bytes")) is None:
            return None
        peak = self._read("memory.peak", "memory.max_usage_in_bytes") or 0
        counts = self._counts("memory.stat")
        cache = counts.get("active_file", 0) + counts.get("inactive_file", 0)
        return GroupMemory(int(used), int(peak), min(cache, int(used)))

    def cpu_seconds(self) -> float | None:
        if not self._groups:
            return None
        if (microseconds := self._counts("cpu.stat").get("usage_usec")) is not None:
            return microseconds / 1e6
        nanoseconds = self._read("cpuacct.usage")
        return None if nanoseconds is None else int(nanoseconds) / 1e9

    def _counts(self, *names: str) -> dict[str, int]:
        lines = (self._read(*names) or "").splitlines()
        return {name: int(count) for name, count in map(str.split, lines)}

    def _read(self, *names: str) -> str | None:
        """Reads the first of these files that a group has. Its name differs between v2 and v1."""
        for group in self._groups:
            for name in names:
                with suppress(OSError):
                    return (group / name).read_text()
        return None

    def remove(self) -> None:
        for group in self._groups:
            with suppress(OSError):
                group.rmdir()


def _write(path: Path, value: str) -> None:
    # Not every kernel counts swap.
    if path.name in _OF_SWAP and not path.exists():
        return
    try:
        path.write_text(value)
    except OSError as error:
        # In v1 a quota above the parent's is refused, and then that one holds.
        if (path.name, error.errno) != ("cpu.cfs_quota_us", errno.EINVAL):
            raise
