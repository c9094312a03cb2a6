"""Finding the processes that an attempt left behind, even those that left its process group."""

import ctypes
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

from klamm.identity import read_proc, stat_fields

_PR_SET_CHILD_SUBREAPER = 36
_RLIMIT_LOCKS = 10


def adopt_orphans() -> None:
    """From now on, a descendant whose parent dies becomes a child of this process."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> list[int]:
    me = os.getpid()
    try:
        return [int(pid) for pid in read_proc(f"{me}/task/{me}/children").split()]
    except FileNotFoundError:
        # Not every kernel is built with that file.
        return [pid for pid in all_pids() if stat_fields(pid)[1:2] == [str(me)]]


def mark_for(attempt: str) -> int:
    return int.from_bytes(blake2b(attempt.encode(), digest_size=7).digest()) + 2**56


@contextmanager
def marking(mark: int) -> Iterator[None]:
    """What is started within the block carries an attempt's mark, and passes it on.

    The mark is the limit on file locks, which Linux inherits but no longer enforces. Unlike a
    variable, it survives `env -i` and a daemon that rewrites its title.
    """
    before = resource.getrlimit(_RLIMIT_LOCKS)
    with suppress(ValueError):
        resource.setrlimit(_RLIMIT_LOCKS, (mark, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(_RLIMIT_LOCKS, before)


def mark_of(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return None


def send_signal(pid: int, number: int) -> bool:
    """Signal a process, or a group if `pid` is negative. Returns whether it was there."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
        return True
    return False


def all_pids() -> list[int]:
    return [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdecimal()]
