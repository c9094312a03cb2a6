"""A pass over one pool: who is placed, who is preempted, and who gets a reservation."""

from collections.abc import Iterator
from typing import NamedTuple

from klamm.runtime.core import earliest
from klamm.scheduler import reservations
from klamm.scheduler.holds import Hold
from klamm.scheduler.jobs import Occupant, PostedJob
from klamm.scheduler.pool import Pool
from klamm.scheduler.preemption import Search
from klamm.scheduler.seating import Seat, seats_on
from klamm.scheduler.standings import Standings
from klamm.scheduler.tenants import Line
from klamm.scheduler.turns import Turns

_LONG_SEARCH_NODES = 200
_MANY_QUEUES = 32
_REST_MS = 1000
_REST_MS_PER_QUEUE = 5
_MOST_PASSED = 64
_QUEUES_PER_PASS = 8
"""With more that wait, only every so many passes look for overdue lines, which takes them all."""


class Place(NamedTuple):
    """The job's first attempts that wait, one for each seat."""

    job: PostedJob
    seats: list[Seat]


class Preempt(NamedTuple):
    victims: list[tuple[Occupant, str]]
    """Each with its cause."""


class Pass:
    def __init__(self, pool: Pool, now_ms: int) -> None:
        self._pool = pool
        self._now_ms = now_ms
        self._standings: Standings | None = None
        self.has_moved_holds = False
        """If so, a line that was passed may now have room."""

    def __iter__(self) -> Iterator[Place | Preempt]:
        """The caller carries out each before it asks for the next, and may stop after any.

        It must have finished the reviews, so that no parked job stands in a line that can move.
        """
        pool = self._pool
        pool.wake_at_ms = None
        for host in pool.freed_hosts():
            for hold in list(pool.holds.on.get(host, ())):
                yield from self._keep(hold) if hold.kind == "promise" else ()
        reservations.review(pool)
        self._refile()
        may_preempt = any(tenant.preempts for tenant in pool.filing.loose.values())
        if not (pool.open or may_preempt):
            return

        turns, passed = Turns(pool), list[Line]()
        overdue: list[Line] | None = None
        for line in turns:
            seats = self._seats(line)
            if seats:
                # Only now, since a pool that is simply full has nothing to reserve.
                overdue = self._overdue() if overdue is None else overdue
                while overdue and _is_older(overdue[-1], line):
                    passed.append(overdue.pop())
                if self._reserve(passed):
                    self.has_moved_holds = True
                    seats = self._seats(line)
            if seats:
                self._serve(line, turns)
                yield Place(line.head, seats)
            elif line.tenant.preempts and (found := self._search(line)):
                self._serve(line, turns)
                pool.promise(found[0])
                yield found[1]
                yield from self._keep(found[0])
            elif not (pool.open or may_preempt):
                return
            else:
                passed.append(line)

    def _refile(self) -> None:
        pool, filing = self._pool, self._pool.filing
        filing.loosen(pool.touched, pool.waiting)
        if self._now_ms >= pool.rest_ends_ms:
            filing.loosen(list(filing.resting), pool.waiting)
        filing.file(pool.nodes.total, self._now_ms)
        if filing.resting:
            pool.wake_at_ms = pool.rest_ends_ms

    def _serve(self, line: Line, turns: Turns) -> None:
        turns.again()
        self._standings = None
        if held := self._pool.holds.reservations.get(line):
            self._pool.holds.remove(held)
            self.has_moved_holds = True

    def _keep(self, promise: Hold) -> Iterator[Place]:
        """It is kept, or waits for its victims, or has lost its room to a higher priority."""
        job, resources = promise.job, promise.job.work.needs.resources_milli
        full = [host for host, n in promise.members.items() if host.room.copies(resources) < n]
        if not full or not all(any(o.is_leaving for o in h.occupants.values()) for h in full):
            self._pool.revoke_promise(promise)
        if not full:
            yield Place(job, seats_on(promise.members, resources))

    def _seats(self, line: Line) -> list[Seat] | None:
        pool = self._pool
        seats = pool.seating.find(line, self._now_ms) if line.shape in pool.open else None
        if seats is None:
            pool.open.discard(line.shape)
        return seats

    def _overdue(self) -> list[Line]:
        """The lines without room whose queues are within their share, the oldest last.

        Their turn may come late, and yet always after some job that has just arrived.
        """
        pool = self._pool
        pool.passes_since_overdue += 1
        if pool.passes_since_overdue * _QUEUES_PER_PASS < len(pool.waiting):
            return []
        pool.passes_since_overdue = 0
        lines = (line for tenant in pool.waiting.values() for line in tenant.lines.values())
        blocked = [x for x in lines if x.shape not in pool.open and not x.shape.obstacle]
        weights = sum(tenant.weight for tenant in pool.tenants.values()) if blocked else 0
        within = (x for x in blocked if x.tenant.level(pool.nodes.total) * weights <= 1)
        return sorted(within, key=lambda x: (x.head.demand.priority, -x.head.waiting_since_ms))

    def _reserve(self, passed: list[Line]) -> bool:
        lines = [line for line in passed[:_MOST_PASSED] if line.ranks]
        passed.clear()
        return sum(reservations.reserve(line, self._pool, self._now_ms) for line in lines) > 0

    def _search(self, line: Line) -> tuple[Hold, Preempt] | None:
        pool, now_ms = self._pool, self._now_ms
        paused = (host for holds in pool.holds.pauses.values() for h in holds for host in h.members)
        if any(host.has_room(line.shape.needs) for host in paused):
            # It may get that room in a moment, for nothing.
            return None
        if line.rests_until_ms > now_ms:
            pool.wake_at_ms = earliest(pool.wake_at_ms, line.rests_until_ms)
            return None
        self._standings = self._standings or Standings(pool.tenants.values(), pool.nodes.total)
        search = Search(line, pool, self._standings, now_ms)
        if (plan := search.best()) is None:
            if search.nodes_tried > _LONG_SEARCH_NODES or len(pool.waiting) > _MANY_QUEUES:
                if now_ms >= pool.rest_ends_ms:
                    pool.rest_ends_ms = now_ms + max(
                        _REST_MS, _REST_MS_PER_QUEUE * len(pool.waiting)
                    )
                line.rests_until_ms = pool.rest_ends_ms
            pool.wake_at_ms = earliest(pool.wake_at_ms, search.wake_at_ms)
            return None
        victims = [(o, search.cause(victim)) for victim in plan.victims for o in victim.occupants]
        return Hold("promise", line.head, plan.members), Preempt(victims)


def _is_older(line: Line, other: Line) -> bool:
    """At a priority that is no lower."""
    if not line.ranks:
        return True
    head, job = line.head, other.head
    is_longer = head.waiting_since_ms < job.waiting_since_ms
    return head.demand.priority > job.demand.priority or (
        head.demand.priority == job.demand.priority and is_longer
    )
