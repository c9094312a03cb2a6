"""One cycle over a pool: who is placed, who is preempted, and who gets a reservation.

Decisions are yielded one at a time. The caller carries out each before it asks for the next, and
may stop after any placement or preemption.
"""

from collections.abc import Iterator

from msgspec import Struct

from klamm.model.backfill import REPLAN_MS
from klamm.scheduler.policy import placement, reservations
from klamm.scheduler.policy.order import FairOrder
from klamm.scheduler.policy.placement import Assignment
from klamm.scheduler.policy.preemption import VictimSearch
from klamm.scheduler.policy.shares import ShareSnapshot
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line

_LONG_SEARCH_NODES = 200
_MANY_QUEUES = 32
_REPLAN_MS_PER_QUEUE = 10
"""A plan looks at every waiting queue, so plans are the rarer the more there are."""
_SEARCH_BACKOFF_MS = 1000
_SEARCH_BACKOFF_MS_PER_QUEUE = 10
"""So at most a hundred queues search in vain each second, however many wait."""


class Place(Struct, frozen=True):
    """Lease the job's first waiting attempts, one for each assignment."""

    job: Job
    assignments: list[Assignment]


class Preempt(Struct, frozen=True):
    """Stop the victims, each for the cause beside it, and promise their room."""

    promise: Hold
    victims: list[tuple[Placement, str]]


class Reserve(Struct, frozen=True):
    """These replace all reservations that there were."""

    reservations: list[Hold]


class DropHold(Struct, frozen=True):
    hold: Hold


Decision = Place | Preempt | Reserve | DropHold


def keep_promises(pool: Pool, freed: list[Node]) -> Iterator[Decision]:
    """Before a cycle: place the jobs whose victims have left these nodes."""
    for node in freed:
        for hold in list(pool.holds.on.get(node, ())):
            if hold.kind == "promise":
                yield from _keep(hold, pool)


def _keep(promise: Hold, pool: Pool) -> Iterator[Decision]:
    """It is kept, or waits for its victims, or has lost its room to a higher priority."""
    too_late = pool.drains.too_late_for(promise.job.work.runtime_ms)
    is_too_late = any(node.spec.name in too_late for node in promise.members)
    if is_too_late or pool.is_out_of_budget(promise.job):
        yield DropHold(promise)
        return
    resources = promise.job.needs.resources_milli
    full = [node for node, count in promise.members.items() if node.room.copies(resources) < count]
    if not full:
        yield DropHold(promise)
        yield Place(promise.job, placement.assign(promise.members, promise.job.needs))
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
        self._has_passed = False
        self.has_moved_holds = False
        """If so, a line that was passed may now have room."""

    def decisions(self) -> Iterator[Decision]:
        pool = self._pool
        may_preempt = any(queue.can_preempt for queue in pool.index.unindexed.values())
        if not (pool.open_shapes or may_preempt):
            return
        order = FairOrder(pool)
        for line in order:
            if self._should_replan(line):
                yield self._replan()
            if assignments := self._find_room(line):
                yield from self._serve(line, order)
                yield Place(line.head, assignments)
            elif line.queue.can_preempt and (preempt := self._find_victims(line)):
                yield from self._serve(line, order)
                yield preempt
                yield from _keep(preempt.promise, pool)
            elif pool.open_shapes or may_preempt:
                self._has_passed = True
            else:
                return

    def _serve(self, line: Line, order: FairOrder) -> Iterator[Decision]:
        order.served()
        self._shares = None
        pool = self._pool
        reservation = pool.holds.reservations.get(line)
        if (
            pool.replan_at_ms
            and len(pool.waiting) <= _MANY_QUEUES
            and (reservation or self._is_first(line))
        ):
            # It takes room that the forecasts have counted on, or another job is now the oldest.
            pool.replan_at_ms = 0
        if reservation:
            self.has_moved_holds = True
            yield DropHold(reservation)

    def _is_first(self, line: Line) -> bool:
        return len(self._pool.waiting) == 1 and not (self._has_passed or line.head.has_had_a_node)

    def _should_replan(self, line: Line) -> bool:
        """Only when a job may pass another, since a pool that is full has nothing to reserve."""
        pool = self._pool
        if self._now_ms < pool.replan_at_ms or line.shape not in pool.open_shapes:
            return False
        # A sweep that is older than all others has not waited as long as they have.
        is_not_oldest = len(line.queue.lines) > 1 and line.head.has_had_a_node
        may_pass = self._has_passed or is_not_oldest or len(pool.waiting) > 1
        return may_pass or bool(pool.holds.reservations)

    def _replan(self) -> Reserve:
        pool = self._pool
        pool.replan_at_ms = self._now_ms + max(REPLAN_MS, _REPLAN_MS_PER_QUEUE * len(pool.waiting))
        planned = reservations.plan(pool, self._now_ms)
        has_held_back = self._has_passed and bool(pool.holds.reservations)
        # An indexed queue joins the order for its reservation only at the start of a cycle.
        if has_held_back or any(
            hold.job.demand.queue not in pool.index.unindexed for hold in planned
        ):
            self.has_moved_holds = True
        return Reserve(planned)

    def _find_room(self, line: Line) -> list[Assignment]:
        pool = self._pool
        if line.shape not in pool.open_shapes:
            return []
        found = placement.find(line, pool, self._now_ms)
        if not found.has_room:
            pool.open_shapes.discard(line.shape)
        elif not found.assignments:
            # A reservation whose job cannot start when it was expected to may be worth it no more.
            for reservation in pool.holds.reservations.values():
                pool.wake_by(max(int(reservation.start_ms), self._now_ms + REPLAN_MS))
        return found.assignments

    def _find_victims(self, line: Line) -> Preempt | None:
        pool = self._pool
        if self._may_get_paused_room(line):
            return None
        if line.next_search_ms > self._now_ms:
            pool.wake_by(line.next_search_ms)
            return None
        if self._shares is None:
            self._shares = ShareSnapshot(pool)
        search = VictimSearch(line, pool, self._shares, self._now_ms)
        preemption = search.best()
        if preemption is None:
            if search.nodes_tried > _LONG_SEARCH_NODES or len(pool.waiting) > _MANY_QUEUES:
                self._back_off(line)
            pool.wake_by(search.wake_at_ms)
            if line.queue.policy.for_fair_share:
                pool.wake_for_shares(pool.shares.recount_at_ms)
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
