"""Room that is kept for a job that cannot start yet.

- A promise keeps what a job's victims are vacating.
- A reservation keeps what frees up for a job that others are passing.
- A pause keeps what an attempt has left, until its job has had the time to ask for the next index.

Another job may still use a held node if its timeout has it gone by the time that the holder could
start, or if it needs nothing that the holder will. Holds are not stored: after a restore they are
made again from the same facts.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from klamm.scheduler.jobs import PostedJob
from klamm.scheduler.nodes import Host
from klamm.scheduler.tenants import Line

NEVER = float("inf")


@dataclass(eq=False)
class Hold:
    kind: Literal["promise", "reservation", "pause"]
    job: PostedJob
    members: Counter[Host]
    line: Line | None = None
    """Of a reservation, which passes to whichever job is the head of its line."""
    start_ms: float = 0
    """By when the job is sure to have its room."""
    made_at_ms: int = 0
    doublings: int = 0


class Holds:
    def __init__(self) -> None:
        self.on: dict[Host, list[Hold]] = {}
        self.reservations: dict[Line, Hold] = {}
        self.pauses: dict[PostedJob, list[Hold]] = {}

    def add(self, hold: Hold) -> None:
        for host in hold.members:
            self.on.setdefault(host, []).append(hold)
        if hold.line:
            self.reservations[hold.line] = hold
        elif hold.kind == "pause":
            self.pauses.setdefault(hold.job, []).append(hold)

    def remove(self, hold: Hold) -> None:
        for host in hold.members:
            self.on[host].remove(hold)
            if not self.on[host]:
                del self.on[host]
        if hold.line:
            del self.reservations[hold.line]
        elif hold.kind == "pause":
            self.pauses[hold.job].remove(hold)
            if not self.pauses[hold.job]:
                del self.pauses[hold.job]

    def end_pauses(self, job: PostedJob, count: int | None = None) -> None:
        for hold in self.pauses.get(job, [])[:count]:
            self.remove(hold)

    def binding(self, host: Host, line: Line) -> list[Hold]:
        """The holds that the head of the line must respect. A pause is brief, and binds all."""
        priority = line.head.demand.priority
        holds = self.on.get(host, ())
        return [
            hold
            for hold in holds
            if (
                hold.job is not line.head
                if hold.kind == "pause"
                else hold.line is not line and hold.job.demand.priority >= priority
            )
        ]

    def spare(self, host: Host, line: Line, now_ms: int) -> int:
        """How many attempts of the line's head the node can take now."""
        work = line.head.work
        resources = work.needs.resources_milli
        copies, holds = host.room.copies(resources), self.binding(host, line)
        if not holds:
            return copies
        start_ms = min(0 if hold.start_ms == NEVER else hold.start_ms for hold in holds)
        if work.runtime_ms is not None and now_ms + work.runtime_ms <= start_ms:
            return copies
        later, names = host.room_at(start_ms), dict(resources)
        for hold in holds:
            contested = tuple(a for a in hold.job.work.needs.resources_milli if a[0] in names)
            if not later.try_take(contested, hold.members[host]):
                return 0
        return min(copies, later.copies(resources))
