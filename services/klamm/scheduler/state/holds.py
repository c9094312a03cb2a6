"""Room that is kept for a job that cannot start yet.

- A promise keeps what a job's victims are vacating.
- A reservation keeps what frees up for a job that others are passing.
- A pause keeps what an attempt has left, until its job has had the time to ask for the next index.

Holds are not stored: after a restore they are made again from the same facts.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from klamm.scheduler.state.jobs import Job
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.queues import Line

NEVER = float("inf")


@dataclass(eq=False)
class Hold:
    kind: Literal["promise", "reservation", "pause"]
    job: Job
    members: Counter[Node]
    """For how many attempts it keeps room on each node."""
    line: Line | None = None
    """Of a reservation, which passes to whichever job is the head of its line."""
    start_ms: float = 0
    """By when the job is sure to have its room."""
    made_at_ms: int = 0
    doublings: int = 0

    def binds(self, line: Line) -> bool:
        """Whether the head of the line must respect it. A pause is brief, and binds all others."""
        if self.kind == "pause":
            return self.job is not line.head
        return self.line is not line and self.job.priority >= line.head.priority


class Holds:
    def __init__(self) -> None:
        self.on: dict[Node, list[Hold]] = {}
        self.reservations: dict[Line, Hold] = {}
        self.promises: dict[Job, list[Hold]] = {}
        self.pauses: dict[Job, list[Hold]] = {}

    def add(self, hold: Hold) -> None:
        for node in hold.members:
            self.on.setdefault(node, []).append(hold)
        if hold.line:
            self.reservations[hold.line] = hold
        else:
            self._by_job(hold).setdefault(hold.job, []).append(hold)

    def remove(self, hold: Hold) -> None:
        for node in hold.members:
            self.on[node].remove(hold)
            if not self.on[node]:
                del self.on[node]
        if hold.line:
            del self.reservations[hold.line]
            return
        by_job = self._by_job(hold)
        by_job[hold.job].remove(hold)
        if not by_job[hold.job]:
            del by_job[hold.job]

    def end_pauses(self, job: Job, count: int | None = None) -> None:
        for hold in self.pauses.get(job, [])[:count]:
            self.remove(hold)

    def binding(self, node: Node, line: Line) -> list[Hold]:
        return [hold for hold in self.on.get(node, ()) if hold.binds(line)]

    def promised(self, job: Job) -> int:
        """For how many of the job's waiting attempts room is being cleared."""
        return len(self.promises[job]) * job.members if job in self.promises else 0

    def _by_job(self, hold: Hold) -> dict[Job, list[Hold]]:
        return self.promises if hold.kind == "promise" else self.pauses
