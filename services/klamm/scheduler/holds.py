"""Room that is kept for a job that cannot start yet.

A promise keeps what a job's victims are vacating. A reservation keeps what frees up by itself, for
the job at the head, so that smaller ones cannot starve it. Another job may still use a held node
if its timeout has it gone by the time that the holder could start, or if it needs nothing that the
holder will. Holds are not stored: after a restore they are made again from the same facts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from klamm.scheduler.jobs import PostedJob
from klamm.scheduler.nodes import Host, Nodes
from klamm.scheduler.tenants import Line
from klamm_schemas.private.plan import Amounts

NEVER = float("inf")
_NODES_CONSIDERED = 64


@dataclass(eq=False)
class Hold:
    job: PostedJob
    members: Counter[Host]
    line: Line | None = None
    """Set for a reservation, which passes to whichever job is the head of its line."""
    start_ms: float = 0
    """By when the job is sure to have its room."""


class Holds:
    def __init__(self) -> None:
        self.on: dict[Host, list[Hold]] = {}
        self.reservation: Hold | None = None

    def add(self, hold: Hold) -> None:
        for host in hold.members:
            self.on.setdefault(host, []).append(hold)
        if hold.line:
            self.reservation = hold

    def remove(self, hold: Hold) -> None:
        for host in hold.members:
            self.on[host].remove(hold)
            if not self.on[host]:
                del self.on[host]
        if hold.line:
            self.reservation = None

    def binding(self, host: Host, line: Line) -> list[Hold]:
        """The holds that the head of the line must respect."""
        priority = line.head.demand.priority
        holds = self.on.get(host, ())
        return [h for h in holds if h.line is not line and h.job.demand.priority >= priority]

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
        later, names = host.room.copy(), dict(resources)
        for occupant in host.occupants.values():
            if occupant.until_ms <= start_ms:
                later.take(occupant.placement.resources_milli, occupant.placement.gpus, -1)
        for hold in holds:
            contested = tuple(a for a in hold.job.work.needs.resources_milli if a[0] in names)
            if not later.try_take(contested, hold.members[host]):
                return 0
        return min(copies, later.copies(resources))

    def reserve(self, line: Line, nodes: Nodes) -> None:
        """On the nodes that are sure to have room first, or else that have the fewest to lose."""
        if self.reservation:
            self.remove(self.reservation)
        job, needs = line.head, line.shape.needs
        hosts = nodes.emptiest(needs)
        domains: dict[str, list[tuple[float, int, Host]]] = defaultdict(list)
        for host in hosts if needs.gang else islice(hosts, _NODES_CONSIDERED):
            openings = islice(_openings(host, needs.resources_milli), job.members)
            domains[host.domain(needs)] += ((*opening, host) for opening in openings)
        plans = (
            sorted(openings, key=lambda opening: opening[:2])[: job.members]
            for openings in domains.values()
            if len(openings) >= job.members
        )
        if plan := min(plans, key=lambda plan: plan[-1][:2], default=None):
            self.add(Hold(job, Counter(host for *_, host in plan), line, plan[-1][0]))

    def review_reservation(self) -> None:
        """Attempts may have ended early, or come to the nodes at a higher priority."""
        hold = self.reservation
        if hold is None or hold.line is None:
            return
        if not hold.line.ranks:
            self.remove(hold)
            return
        hold.job = hold.line.head
        resources = hold.job.work.needs.resources_milli
        last = (islice(_openings(host, resources), n - 1, n) for host, n in hold.members.items())
        hold.start_ms = max(next(opening, (NEVER, 0))[0] for opening in last)


def _openings(host: Host, resources_milli: Amounts) -> Iterator[tuple[float, int]]:
    """For each further attempt: by when it is sure to fit, and how many must end before."""
    room, at_ms = host.room.copy(), 0.0
    occupants = sorted(host.occupants.values(), key=lambda occupant: occupant.until_ms)
    for ended in range(len(occupants) + 1):
        while room.try_take(resources_milli, 1):
            yield at_ms, ended
        for occupant in occupants[ended : ended + 1]:
            room.take(occupant.placement.resources_milli, occupant.placement.gpus, -1)
            at_ms = occupant.until_ms
