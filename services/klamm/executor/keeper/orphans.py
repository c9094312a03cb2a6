"""Finding the processes that an attempt left behind, even those that left its process group."""

import ctypes
import os
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from klamm.runtime.identity import identity, stat_fields

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, a descendant whose parent dies becomes a child of this process."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> list[int]:
    me = os.getpid()
    try:
        return [int(pid) for pid in Path(f"/proc/{me}/task/{me}/children").read_text().split()]
    except FileNotFoundError:
        # Not every kernel is built with that file.
        return [pid for pid in _all_pids() if stat_fields(pid)[1:2] == [str(me)]]


def attempt_of(pid: int) -> str | None:
    """The attempt that a process says it is part of, in its environment."""
    try:
        entries = Path(f"/proc/{pid}/environ").read_bytes().decode("latin-1").split("\0")
        values = dict(entry.partition("=")[::2] for entry in entries)
        return f"{values['KLAMM_UID']}/{values['KLAMM_INDEX']}/{values['KLAMM_ATTEMPT']}"
    except (OSError, KeyError):
        return None


def kill_leftovers(attempts: Collection[str], leaders: dict[int, str | None]) -> None:
    """Kill what an earlier keeper's attempts still run. `leaders` has identities by pid."""
    for pid, known in leaders.items():
        if known is not None and identity(pid) == known:
            send(-pid, signal.SIGKILL)
    for pid in _all_pids():
        if attempt_of(pid) in attempts:
            send(pid, signal.SIGKILL)


def send(pid: int, number: int) -> bool:
    """Signal a process, or a group if `pid` is negative. Returns whether it was there."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
        return True
    return False


def _all_pids() -> list[int]:
    return [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdecimal()]
