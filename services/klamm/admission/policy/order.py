"""Whose turn it is in each waiting queue of a tree."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaQueue
from klamm.admission.state.ranks import Rank, rank
from klamm.admission.state.waiting_index import WaitingIndex
from klamm.model.backfill import backfill_order
from klamm_schemas.private.records import QuotaJob
from klamm_schemas.private.spec import Flavors


class _Head(NamedTuple):
    negated_priority: int
    is_growing: bool
    backfill_order: int
    """The same for all, until a job of the queue has had to wait."""
    rank: Rank
    number: int
    """Breaks the tie with an entry of the same job that is out of date."""
    shape: Shape


class Turn(NamedTuple):
    job: QuotaJob
    barred: frozenset[str] = frozenset()
    """In a `strict_fifo` queue, the flavors for which a job ahead of it waits."""


def flavors_at_stake(flavors: Flavors) -> frozenset[str]:
    """Jobs that use no flavor compete for the one with the empty name."""
    return frozenset(flavors or [""])


class QueueOrder:
    """The heads of one queue's lines. An entry that is out of date is mended when it comes up."""

    def __init__(self, queue: QuotaQueue, config: QueueConfig) -> None:
        self.queue = queue
        self.config = config
        self._is_backfilling = False
        self._numbers = count()
        self._heads = [
            self._head(line[0], shape)
            for shape, line in queue.lines.items()
            if shape not in queue.inadmissible
        ]
        heapq.heapify(self._heads)

    def add_line(self, shape: Shape) -> None:
        if line := self.queue.lines.get(shape):
            heapq.heappush(self._heads, self._head(line[0], shape))

    def shortest_first(self) -> None:
        """A job has to wait, so the others only fill the gaps."""
        if self._is_backfilling or self.config.is_strict:
            return
        self._is_backfilling = True
        lines = self.queue.lines
        shapes = dict.fromkeys(head.shape for head in self._heads if head.shape in lines)
        self._heads = sorted(self._head(lines[shape][0], shape) for shape in shapes)

    def turns(self) -> list[Turn]:
        definition = self.config.definition
        # Several turns in one cycle could each take the last place.
        has_places = (definition.max_running_jobs, definition.max_running_jobs_per_user) != (
            None,
            None,
        )
        if self.config.is_strict and definition.flavors and not has_places:
            return self._first_for_each_flavor()
        job = self._next_job()
        return [Turn(job)] if job else []

    def _head(self, first: Rank, shape: Shape) -> _Head:
        order = 0
        if self._is_backfilling:
            order = backfill_order(first.arrival, self.queue.jobs[first.uid].expected_ms)
        return _Head(
            first.negated_priority, first.is_growing, order, first, next(self._numbers), shape
        )

    def _first_for_each_flavor(self) -> list[Turn]:
        queue, turns = self.queue, []
        barred: frozenset[str] = frozenset()
        for first, shape in sorted((line[0], shape) for shape, line in queue.lines.items()):
            if shape in queue.inadmissible or queue.holds_back(shape):
                continue
            for _, flavors in self._expecting_slots_before(first):
                barred |= flavors_at_stake(flavors)
            choices = [flavors_at_stake(each.flavors) for each in self.config.flavors.usable(shape)]
            if not choices or not all(choice & barred for choice in choices):
                turns.append(Turn(queue.jobs[first.uid], barred))
            barred = barred.union(*choices)
        return turns

    def _next_job(self) -> QuotaJob | None:
        queue = self.queue
        while self._heads:
            first, shape = self._heads[0].rank, self._heads[0].shape
            line = queue.lines.get(shape)
            if line is None or shape in queue.inadmissible:
                heapq.heappop(self._heads)
            elif line[0] != first:
                heapq.heapreplace(self._heads, self._head(line[0], shape))
            elif queue.holds_back(shape):
                queue.inadmissible.add(shape)
            elif self.config.is_strict and any(self._expecting_slots_before(first)):
                return None
            else:
                return queue.jobs[first.uid]
        return None

    def _expecting_slots_before(self, first: Rank) -> Iterator[tuple[QuotaJob, Flavors]]:
        """The jobs ahead that stand in no line, since they have a promise or a proposal."""
        tree = self.config.tree
        expecting = [(job, job.flavors) for job in tree.promised.values()]
        expecting += [(each.job, each.question.flavors) for each in tree.proposals.open.values()]
        for job, flavors in expecting:
            if job.queue == self.queue.name and not job.slots and rank(job) < first:
                yield job, flavors


def unindexed_queues(index: WaitingIndex) -> list[QueueOrder]:
    return [
        QueueOrder(queue, queue.config)
        for queue in index.unindexed.values()
        if queue.config and queue.config.is_open
    ]


def add_indexed_queues(index: WaitingIndex, orders: list[QueueOrder]) -> bool:
    """Adds the indexed lines whose turn has come. Returns whether there were any."""
    woken = list(index.wake_next())
    if not woken:
        return False
    by_queue = {order.queue: order for order in orders}
    for queue, shape in woken:
        if queue in by_queue:
            by_queue[queue].add_line(shape)
        elif queue.config:
            by_queue[queue] = QueueOrder(queue, queue.config)
            orders.append(by_queue[queue])
    return True
