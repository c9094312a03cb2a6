"""The order in which a pool's waiting jobs are served. `Turn` has the parts of that order.

Higher priority goes first. Within a priority comes a job that has a reservation, then the queue
with the lowest dominant share for its weight, then the oldest job. A borrower goes last among
them while a queue that would only preempt it again is waiting. Once a job of a queue has had to
wait, the queue's others are tried shortest first, unless it is `strict_fifo`.

Indexed queues join as their turn comes. Once a line is passed, the indexed ones of its kind are
left out: they would find no room either, unless some is held for them.
"""

import heapq
from collections.abc import Iterator

from msgspec import Struct

from klamm.model.backfill import backfill_order
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line, LineKind, PoolQueue
from klamm.scheduler.state.waiting_index import IndexedLine, Turn


class _LineEntry(Struct, order=True):
    """Sorts the lines of one queue."""

    negated_priority: int
    lacks_reservation: bool
    backfill_order: int
    """The same for all, until a line of the queue has had to wait."""
    arrival: int
    uid: str
    line: Line


class _QueueEntry(Struct, order=True):
    turn: Turn
    """Of its first line."""
    lines: list[_LineEntry]
    """A heap."""


class _Cursor(Struct, order=True):
    """The next indexed line of one kind."""

    entry: IndexedLine
    position: int
    kind: LineKind


class FairOrder:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._was_served = False
        unindexed = pool.index.unindexed.values()
        self._reclaimed_roots = {queue.root for queue in unindexed if queue.waits_to_reclaim}
        self._queues: list[_QueueEntry] = []
        self._joined: set[PoolQueue] = set()
        self._passed: set[LineKind] = set()
        self._backfilling: set[PoolQueue] = set()
        self._cursors = [
            _Cursor(entries[0], 0, kind)
            for kind, entries in pool.index.by_kind.items()
            if not kind.shape.unschedulable
        ]
        heapq.heapify(self._cursors)

    def served(self) -> None:
        """The latest line was served, and takes another turn if it has jobs left."""
        self._was_served = True

    def __iter__(self) -> Iterator[Line]:
        pool = self._pool
        for queue in pool.index.unindexed.values():
            self._join(queue)
        for line in pool.holds.reservations:
            self._join(line.queue)
        for pauses in pool.holds.pauses.values():
            if paused := pool.line_of(pauses[0].job):
                self._join(paused.queue)
        for earmarks in pool.holds.earmarks.values():
            if lender := pool.line_of(earmarks[0].job):
                self._join(lender.queue)

        while True:
            self._join_indexed_queues()
            if not self._queues:
                return
            lines = heapq.heappop(self._queues).lines
            line = heapq.heappop(lines).line
            self._was_served = False
            yield line
            if not self._was_served:
                self._passed.add(line.kind)
                lines = self._shortest_first(line.queue, lines)
            elif line.ranks:
                heapq.heappush(lines, self._line_entry(line))
            self._push(line.queue, lines)

    def _shortest_first(self, queue: PoolQueue, lines: list[_LineEntry]) -> list[_LineEntry]:
        if queue.is_strict or queue in self._backfilling:
            return lines
        self._backfilling.add(queue)
        return sorted(self._line_entry(entry.line) for entry in lines)

    def _join_indexed_queues(self) -> None:
        """Those that could come before all that have joined."""
        while self._cursors:
            cursor = self._cursors[0]
            if self._queues and self._queues[0].turn < cursor.entry.turn:
                return
            heapq.heappop(self._cursors)
            if cursor.kind in self._passed:
                continue
            self._join(cursor.entry.queue)
            entries, position = self._pool.index.by_kind[cursor.kind], cursor.position + 1
            if position < len(entries):
                heapq.heappush(self._cursors, _Cursor(entries[position], position, cursor.kind))

    def _join(self, queue: PoolQueue) -> None:
        if queue in self._joined:
            return
        self._joined.add(queue)
        schedulable = (line for kind, line in queue.lines.items() if not kind.shape.unschedulable)
        lines = [self._line_entry(line) for line in schedulable]
        heapq.heapify(lines)
        self._push(queue, lines)

    def _line_entry(self, line: Line) -> _LineEntry:
        head = line.ranks[0]
        lacks_reservation = line not in self._pool.holds.reservations
        order = 0
        if line.queue in self._backfilling:
            order = backfill_order(head.arrival, line.head.demand.expected_ms)
        return _LineEntry(
            head.negated_priority, lacks_reservation, order, head.arrival, head.uid, line
        )

    def _push(self, queue: PoolQueue, lines: list[_LineEntry]) -> None:
        if not lines:
            return
        pool, first = self._pool, lines[0]
        is_alone = len(pool.waiting) <= 1
        turn = Turn(
            negated_priority=first.negated_priority,
            would_be_reclaimed=self._would_be_reclaimed(first.line),
            lacks_reservation=first.lacks_reservation,
            weighted_share=0 if is_alone else queue.weighted_share(pool.nodes.total),
            arrival=first.arrival,
            uid=first.uid,
        )
        heapq.heappush(self._queues, _QueueEntry(turn, lines))

    def _would_be_reclaimed(self, line: Line) -> bool:
        root = line.queue.root
        if root in self._reclaimed_roots or self._pool.index.reclaimers[root]:
            return line.queue.borrows(line.head, line.head.members)
        return False
