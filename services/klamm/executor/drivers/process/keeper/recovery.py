"""Nobody can learn how a dead keeper's attempts end, so they are killed."""

import signal
from pathlib import Path

from klamm.executor.drivers.process.keeper import orphans
from klamm.executor.drivers.process.keeper.journal import read_entries
from klamm.identity import identity

_MOST_ROUNDS = 10


def kill_leftovers(home: Path) -> None:
    left = {name: entry for name, entry in read_entries(home).items() if entry.end is None}
    for entry in left.values():
        if entry.pid and entry.identity and identity(entry.pid) == entry.identity:
            orphans.send_signal(-entry.pid, signal.SIGKILL)
    marks = {orphans.mark_for(name) for name in left}
    if not marks:
        return
    # One may fork while the others are being killed.
    for _ in range(_MOST_ROUNDS):
        found = [p for p in orphans.all_pids() if orphans.mark_of(p) in marks and identity(p)]
        killed = [pid for pid in found if orphans.send_signal(pid, signal.SIGKILL)]
        if not killed:
            return
