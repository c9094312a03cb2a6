"""What /proc says of the processes below the keeper."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from klamm.executor.drivers.process.keeper.orphans import all_pids
from klamm.identity import read_proc, stat_fields

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PARENT, _CPU_TIMES = 1, slice(11, 15)
"""Positions in `stat_fields`. The times include those of the children that it has waited for."""


class ProcessTree:
    """It is good for one moment."""

    def children(self, pid: int) -> list[int]:
        """The youngest comes last."""
        if not _kernel_lists_children():
            return self._by_parent[pid]
        children: list[int] = []
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with suppress(OSError):
                    children += map(int, (thread / "children").read_bytes().split())
        return children

    def below(self, roots: Iterable[int]) -> Iterator[int]:
        """Yields the roots and their descendants, each before its children are looked up."""
        left = list(roots)
        while left:
            yield (pid := left.pop())
            left += self.children(pid)

    @cached_property
    def _by_parent(self) -> dict[int, list[int]]:
        by_parent = defaultdict(list)
        for pid in sorted(all_pids()):
            if fields := stat_fields(pid):
                by_parent[int(fields[_PARENT])].append(pid)
        return by_parent


def cpu_and_memory(pids: Iterable[int]) -> tuple[float, int]:
    """Returns their CPU seconds and their resident bytes. Mapped files count once, since the
    processes of one attempt mostly map the same."""
    ticks = own_pages = shared_pages = 0
    for pid in pids:
        ticks += sum(map(int, stat_fields(pid)[_CPU_TIMES]))
        with suppress(OSError, ValueError):
            _, resident, shared, *_ = map(int, read_proc(f"{pid}/statm").split())
            own_pages += resident - shared
            shared_pages = max(shared_pages, shared)
    return ticks / _TICKS_PER_S, (own_pages + shared_pages) * _PAGE_BYTES


def own_peak_bytes() -> int:
    return 1024 * int(_status(os.getpid())[b"VmHWM"].split()[0])


def is_shell_without_trap(pid: int) -> bool:
    """Whether it is still the shell of a string command, and would die of SIGTERM."""
    with suppress(OSError):
        # After `exec` it is the job's own program, whose children's statuses are not the job's.
        if not read_proc(f"{pid}/cmdline").startswith(b"sh\0-c\0"):
            return False
        status = _status(pid)
        handled = int(status[b"SigCgt"], 16) | int(status[b"SigIgn"], 16)
        return not handled & (1 << (signal.SIGTERM - 1))
    return False


def _status(pid: int) -> dict[bytes, bytes]:
    lines = read_proc(f"{pid}/status").split(b"\n")
    return {name: value for name, _, value in (line.partition(b":") for line in lines)}


@cache
def _kernel_lists_children() -> bool:
    return Path("/proc/thread-self/children").exists()
