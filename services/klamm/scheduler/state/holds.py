"""Room that is kept for a job that cannot start yet.

- A promise keeps what a job's victims are vacating.
- A reservation keeps what frees up for a job that others are passing.
- A pause keeps what an attempt has left, until its job has had the time to ask for the next index.
- An earmark keeps what a proof has counted on, until the job has its quota. Then it is a promise.
- A loan is the reservation of a job that has lent its quota, and so stands in no line.

Promises, earmarks and loans are stored, since attempts are stopped and quota is given up on the
strength of them: see `stored_holds`. After a restore, reservations are made again from the same
facts, and pauses are over.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, get_args

from klamm.model.backfill import Forecast
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.records import StoredHoldKind

_STORED_KINDS = get_args(StoredHoldKind)


@dataclass(eq=False)
class Hold:
    kind: Literal["promise", "reservation", "pause", "earmark", "loan"]
    job: Job
    members: Counter[Node]
    """For how many attempts it keeps room on each node."""
    line: Line | None = None
    """Of a reservation."""
    forecast: Forecast | None = None
    """Of a reservation or a loan. The other kinds may need their room at any moment."""
    expires_at_ms: int = 0
    """Of an earmark or a loan."""
    victims: list[Placement] = field(default_factory=list)
    """Of an earmark: the attempts that admission is about to have stopped."""
    number: int | None = None
    """Names its records, once it has any."""

    @property
    def start_ms(self) -> float:
        return self.forecast.start_ms if self.forecast else 0

    def binds(self, line: Line) -> bool:
        """Whether the head of the line must respect it."""
        job, other = self.job, line.head
        if self.kind == "pause":
            # It is brief, and binds all others.
            return job is not other
        if self.forecast is None:
            return job.priority >= other.priority
        if job is other:
            return False
        if job.demand.queue == other.demand.queue:
            if (other.priority, -other.waiting_since_ms) > (job.priority, -job.waiting_since_ms):
                return False
            if line.queue.is_strict:
                return True
        return self.forecast.holds_back(job.priority, other.priority)


class Holds:
    def __init__(self) -> None:
        self.on: dict[Node, list[Hold]] = {}
        self.reservations: dict[Line, Hold] = {}
        # The others are by the uid of their job.
        self.promises: dict[str, list[Hold]] = {}
        self.pauses: dict[str, list[Hold]] = {}
        self.earmarks: dict[str, list[Hold]] = {}
        """With the loans."""
        self.to_store: dict[Hold, bool] = {}
        """Those that have come or gone in this step, each with whether it is still there."""
        self.next_number = 0

    def add(self, hold: Hold) -> None:
        if hold.kind in _STORED_KINDS and hold.number is None:
            self.to_store[hold] = True
        for node in hold.members:
            self.on.setdefault(node, []).append(hold)
        if hold.line:
            self.reservations[hold.line] = hold
        else:
            self._by_uid(hold).setdefault(hold.job.uid, []).append(hold)

    def remove(self, hold: Hold) -> None:
        if hold.kind in _STORED_KINDS:
            self.to_store[hold] = False
        for node in hold.members:
            self.on[node].remove(hold)
            if not self.on[node]:
                del self.on[node]
        if hold.line:
            del self.reservations[hold.line]
            return
        by_uid = self._by_uid(hold)
        by_uid[hold.job.uid].remove(hold)
        if not by_uid[hold.job.uid]:
            del by_uid[hold.job.uid]

    def end_earmarks(self, uid: str) -> None:
        for hold in list(self.earmarks.get(uid, ())):
            self.remove(hold)

    def binding(self, node: Node, line: Line) -> list[Hold]:
        return [hold for hold in self.on.get(node, ()) if hold.binds(line)]

    def promised(self, job: Job) -> int:
        """For how many of the job's waiting attempts room is being cleared."""
        return len(self.promises.get(job.uid, ())) * job.members

    def _by_uid(self, hold: Hold) -> dict[str, list[Hold]]:
        if hold.kind == "promise":
            return self.promises
        return self.pauses if hold.kind == "pause" else self.earmarks
