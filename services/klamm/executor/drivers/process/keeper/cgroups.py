"""Creates, joins and removes an attempt's control groups."""

import errno
import os
from contextlib import suppress
from pathlib import Path

_OF_SWAP = ("memory.swap.max", "memory.memsw.limit_in_bytes")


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
