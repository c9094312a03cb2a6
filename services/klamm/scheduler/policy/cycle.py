"""One cycle over a pool: who is placed, who is preempted, and who gets a reservation.

Decisions are yielded one at a time. The caller carries out each before it asks for the next, and
may stop after any placement or preemption.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

from klamm.scheduler.policy import placement, reservations
from klamm.scheduler.policy.order import FairOrder
from klamm.scheduler.policy.placement import Assignment
from klamm.scheduler.policy.preemption import VictimSearch
from klamm.scheduler.policy.reservations import Reserve
from klamm.scheduler.policy.shares import ShareSnapshot
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line

_LONG_SEARCH_NODES = 200
_MANY_QUEUES = 32
_SEARCH_BACKOFF_MS = 1000
_SEARCH_BACKOFF_MS_PER_QUEUE = 5
_MOST_PASSED = 64
_QUEUES_PER_CYCLE = 8
"""With more that wait, only every so many cycles look for overdue lines, which takes them all."""


class Place(NamedTuple):
    """Lease the job's first waiting attempts, one for each assignment."""

    job: Job
    assignments: list[Assignment]


class Preempt(NamedTuple):
    """Stop the victims, each for the cause beside it, and promise their room."""

    promise: Hold
    victims: list[tuple[Placement, str]]


class DropHold(NamedTuple):
    hold: Hold


Decision = Place | Preempt | Reserve | DropHold


def keep_promises(pool: Pool, freed: list[Node]) -> Iterator[Decision]:
    """Before a cycle: place the jobs whose victims have left these nodes."""
    for node in freed:
        for hold in list(pool.holds.on.get(node, ())):
            if hold.kind == "promise":
                yield from _keep(hold)


def _keep(promise: Hold) -> Iterator[Decision]:
    """It is kept, or waits for its victims, or has lost its room to a higher priority."""
    resources = promise.job.needs.resources_milli
    full = [node for node, count in promise.members.items() if node.room.copies(resources) < count]
    if not full:
        yield DropHold(promise)
        yield Place(promise.job, placement.assign(promise.members, resources))
    elif not all(_is_being_vacated(node) for node in full):
        yield DropHold(promise)


def _is_being_vacated(node: Node) -> bool:
    return any(each.is_leaving for each in node.placements.values())


class Cycle:
    """No unschedulable job may be left to review, or it could stand in a line that can move."""

    def __init__(self, pool: Pool, now_ms: int) -> None:
        self._pool = pool
        self._now_ms = now_ms
        self._shares: ShareSnapshot | None = None
        self._passed: list[Line] = []
        """The lines that have found no room since the last reservations were made."""
        self._overdue: list[Line] | None = None
        self.has_moved_holds = False
        """If so, a line that was passed may now have room."""

    def decisions(self) -> Iterator[Decision]:
        pool = self._pool
        may_preempt = any(queue.can_preempt for queue in pool.index.unindexed.values())
        if not (pool.open_shapes or may_preempt):
            return
        order = FairOrder(pool)
        for line in order:
            assignments = self._find_room(line)
            # Only now, since a pool that is simply full has nothing to reserve.
            if assignments and (yield from self._reserve_for_those_passed_by(line)):
                assignments = self._find_room(line)
            if assignments:
                yield from self._serve(line, order)
                yield Place(line.head, assignments)
            elif line.queue.can_preempt and (preempt := self._find_victims(line)):
                yield from self._serve(line, order)
                yield preempt
                yield from _keep(preempt.promise)
            elif pool.open_shapes or may_preempt:
                self._passed.append(line)
            else:
                return

    def _serve(self, line: Line, order: FairOrder) -> Iterator[Decision]:
        order.served()
        self._shares = None
        if reservation := self._pool.holds.reservations.get(line):
            self.has_moved_holds = True
            yield DropHold(reservation)

    def _find_room(self, line: Line) -> list[Assignment]:
        pool = self._pool
        if line.shape not in pool.open_shapes:
            return []
        found = placement.find(line, pool, self._now_ms)
        if not found.has_room:
            pool.open_shapes.discard(line.shape)
        return found.assignments

    # Reservations.

    def _reserve_for_those_passed_by(self, line: Line) -> Generator[Decision, None, bool]:
        """Returns whether it made any reservation."""
        if self._overdue is None:
            self._overdue = self._find_overdue()
        while self._overdue and _has_waited_longer(self._overdue[-1], line):
            self._passed.append(self._overdue.pop())
        passed = [other for other in self._passed[:_MOST_PASSED] if other.ranks]
        self._passed.clear()

        has_reserved = False
        for other in passed:
            if reserve := reservations.reserve(other, self._pool, self._now_ms):
                has_reserved = self.has_moved_holds = True
                yield reserve
        return has_reserved

    def _find_overdue(self) -> list[Line]:
        """The lines without room whose queues are within their share, the oldest last.

        Their turn may come late, and yet always after some job that has just arrived.
        """
        pool = self._pool
        pool.cycles_since_overdue += 1
        if pool.cycles_since_overdue * _QUEUES_PER_CYCLE < len(pool.waiting):
            return []
        pool.cycles_since_overdue = 0
        blocked = [
            line
            for queue in pool.waiting.values()
            for line in queue.lines.values()
            if line.shape not in pool.open_shapes and not line.shape.unschedulable
        ]
        if not blocked:
            return []
        weights = sum(queue.weight for queue in pool.queues.values())
        total = pool.nodes.total
        overdue = [line for line in blocked if line.queue.weighted_share(total) * weights <= 1]
        return sorted(overdue, key=_urgency)

    # Preemption.

    def _find_victims(self, line: Line) -> Preempt | None:
        pool = self._pool
        if self._may_get_paused_room(line):
            return None
        if line.next_search_ms > self._now_ms:
            pool.wake_by(line.next_search_ms)
            return None
        if self._shares is None:
            self._shares = ShareSnapshot(pool.queues.values(), pool.nodes.total)
        search = VictimSearch(line, pool, self._shares, self._now_ms)
        preemption = search.best()
        if preemption is None:
            if search.nodes_tried > _LONG_SEARCH_NODES or len(pool.waiting) > _MANY_QUEUES:
                self._back_off(line)
            pool.wake_by(search.wake_at_ms)
            return None
        victims = [
            (member, search.cause(victim))
            for victim in preemption.victims
            for member in victim.placements
        ]
        return Preempt(Hold("promise", line.head, preemption.members), victims)

    def _may_get_paused_room(self, line: Line) -> bool:
        """If so, it may have room in a moment at no cost to anyone."""
        return any(
            node.has_room(line.shape.needs)
            for pauses in self._pool.holds.pauses.values()
            for pause in pauses
            for node in pause.members
        )

    def _back_off(self, line: Line) -> None:
        """All lines of a pool search again at one time, so that the others can stay indexed."""
        pool = self._pool
        if self._now_ms >= pool.next_search_ms:
            backoff_ms = max(_SEARCH_BACKOFF_MS, _SEARCH_BACKOFF_MS_PER_QUEUE * len(pool.waiting))
            pool.next_search_ms = self._now_ms + backoff_ms
        line.next_search_ms = pool.next_search_ms


class _Urgency(NamedTuple):
    priority: int
    negated_waiting_since_ms: int


def _urgency(line: Line) -> _Urgency:
    return _Urgency(line.head.priority, -line.head.waiting_since_ms)


def _has_waited_longer(line: Line, other: Line) -> bool:
    """Or has a higher priority. A line that has emptied counts too, so that it is dropped."""
    return not line.ranks or _urgency(line) > _urgency(other)
