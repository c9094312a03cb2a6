"""Whose turn it is in each waiting queue of a tree."""

import heapq
from typing import NamedTuple

from klamm.admission.state.flavors import Shape
from klamm.admission.state.queues import QueueConfig, QuotaQueue
from klamm.admission.state.ranks import Rank, rank
from klamm.admission.state.waiting_index import WaitingIndex
from klamm_schemas.private.records import QuotaJob


class _Head(NamedTuple):
    rank: Rank
    shape: Shape


class QueueOrder:
    """The heads of one queue's lines. An entry that is out of date is mended when it comes up."""

    def __init__(self, queue: QuotaQueue, config: QueueConfig) -> None:
        self.queue = queue
        self.config = config
        self._heads = [
            _Head(line[0], shape)
            for shape, line in queue.lines.items()
            if shape not in queue.inadmissible
        ]
        heapq.heapify(self._heads)

    def add_line(self, shape: Shape) -> None:
        if line := self.queue.lines.get(shape):
            heapq.heappush(self._heads, _Head(line[0], shape))

    def next_job(self) -> QuotaJob | None:
        queue = self.queue
        while self._heads:
            first, shape = self._heads[0]
            line = queue.lines.get(shape)
            if line is None or shape in queue.inadmissible:
                heapq.heappop(self._heads)
            elif line[0] != first:
                heapq.heapreplace(self._heads, _Head(line[0], shape))
            elif shape.held is None and queue.is_at_max_running_jobs:
                queue.inadmissible.add(shape)
            elif self.config.is_strict and self._is_behind_a_promise(first):
                return None
            else:
                return queue.jobs[first.uid]
        return None

    def _is_behind_a_promise(self, first: Rank) -> bool:
        return any(
            job.queue == self.queue.name and not job.slots and rank(job) < first
            for job in self.config.tree.promised.values()
        )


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
