"""One pool: which waiting attempt goes next, and which jobs no node could hold.

Jobs stand in one line for each shape. A shape that found no room is not tried again until a node
that suits it has some, so a full pool costs nothing to keep waiting.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from sortedcontainers import SortedList

from klamm.scheduler.nodes import Host, NodeKey, Nodes
from klamm_schemas.private.messages import Wait, Work
from klamm_schemas.private.plan import Needs
from klamm_schemas.private.records import Demand

Rank = tuple[int, int, str]


@dataclass(slots=True, eq=False)
class PostedJob:
    uid: str
    work: Work
    demand: Demand
    leased: dict[int, tuple[int, str]] = field(default_factory=dict)
    """The number of each leased attempt and its executor's address, by index."""

    @property
    def rank(self) -> Rank:
        return -self.demand.priority, self.work.arrival, self.uid


@dataclass(slots=True)
class _Line:
    ranks: SortedList[Rank] = field(default_factory=SortedList)
    obstacle: Wait | None = None


class Pool:
    def __init__(self, name: str) -> None:
        self.nodes = Nodes(name)
        self._waiting: dict[str, PostedJob] = {}
        self._lines: dict[Needs, _Line] = {}
        self._to_try: dict[Needs, _Line] = {}
        self._freed: set[NodeKey] = set()
        self._nodes_changed = False
        self._to_review: dict[str, PostedJob] = {}

    def enqueue(self, job: PostedJob) -> None:
        """A job must be dequeued before its priority changes. A parked one keeps its place."""
        if job.uid in self._waiting or not (job.demand.spans or job.demand.parked):
            return
        needs = job.work.needs
        if needs not in self._lines:
            self._lines[needs] = self._to_try[needs] = _Line(obstacle=self.nodes.obstacle(needs))
        line = self._lines[needs]
        line.ranks.add(job.rank)
        self._waiting[job.uid] = job
        if line.obstacle or job.demand.parked:
            self._to_review[job.uid] = job

    def dequeue(self, job: PostedJob) -> None:
        if self._waiting.pop(job.uid, None) is None:
            return
        self._to_review.pop(job.uid, None)
        needs = job.work.needs
        self._lines[needs].ranks.remove(job.rank)
        if not self._lines[needs].ranks:
            del self._lines[needs]
            self._to_try.pop(needs, None)

    def freed(self, key: NodeKey) -> None:
        self._freed.add(key)

    def nodes_changed(self) -> None:
        self._nodes_changed = True

    def reviews(self) -> Iterator[tuple[PostedJob, Wait | None]]:
        """Yield the jobs that may need parking or unparking, each with what stands in its way."""
        if self._nodes_changed:
            self._nodes_changed = False
            self._to_try = dict(self._lines)
            for needs, line in self._lines.items():
                obstacle = self.nodes.obstacle(needs)
                if obstacle != line.obstacle:
                    line.obstacle = obstacle
                    self._to_review.update((uid, self._waiting[uid]) for *_, uid in line.ranks)
        while self._to_review:
            _, job = self._to_review.popitem()
            yield job, self._lines[job.work.needs].obstacle

    def matches(self) -> Iterator[tuple[PostedJob, Host]]:
        """Yield jobs by priority and then age, each with the best node for one attempt.

        The caller places that attempt before it asks for the next, and must have finished the
        reviews, so that no parked job stands in a line that can move.
        """
        freed = [self.nodes.hosts[key] for key in self._freed if key in self.nodes.hosts]
        self._freed.clear()
        for needs, line in self._lines.items() if freed else ():
            if any(host.has_room(needs) for host in freed):
                self._to_try[needs] = line

        self._to_try = {needs: line for needs, line in self._to_try.items() if not line.obstacle}
        heads = [line.ranks[0] for line in self._to_try.values()]
        heapq.heapify(heads)
        while heads:
            job = self._waiting[heapq.heappop(heads)[-1]]
            needs = job.work.needs
            host = self.nodes.best_fit(needs, job.demand.avoid.get(job.demand.spans[0][0]))
            if host is None:
                del self._to_try[needs]
                continue
            yield job, host
            if needs in self._lines:
                heapq.heappush(heads, self._lines[needs].ranks[0])
