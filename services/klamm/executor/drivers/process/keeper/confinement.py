"""An attempt's control groups, from their making to their removal."""

import errno
import os
from contextlib import suppress
from pathlib import Path

_OF_SWAP = ("memory.swap.max", "memory.memsw.limit_in_bytes")


class Confinement:
    def __init__(self, groups: dict[str, dict[str, str]]) -> None:
        self._groups = {Path(path): files for path, files in groups.items()}
        self._entrances: list[int] = []

    def prepare(self) -> None:
        for group, files in self._groups.items():
            group.mkdir(exist_ok=True)
            for name, value in files.items():
                _write(group / name, value)
            # In v1, moving one thread spares a lock that takes milliseconds.
            entrance = group / "tasks" if (group / "tasks").exists() else group / "cgroup.procs"
            self._entrances.append(os.open(entrance, os.O_WRONLY))

    def enter(self) -> None:
        """Called in the new process before its program runs, so that no child of it escapes."""
        for entrance in self._entrances:
            os.write(entrance, b"0")

    def close_entrances(self) -> None:
        while self._entrances:
            os.close(self._entrances.pop())

    def ran_out_of_memory(self) -> bool:
        for group in self._groups:
            for name in ("memory.events", "memory.oom_control"):
                with suppress(OSError):
                    counts = dict(line.split() for line in (group / name).read_text().splitlines())
                    return counts.get("oom_kill", "0") != "0"
        return False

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
