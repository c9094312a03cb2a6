"""The order in which a pool's waiting jobs are served. `Turn` has the parts of that order.

Higher priority goes first. Within a priority comes a job that has a reservation, then the queue
with the lowest dominant share for its weight, then the oldest job. A borrower goes last among
them while a queue that would only preempt it again is waiting. Once a job of a queue has had to
wait, the queue's others are tried shortest first, unless it is `strict_fifo`.

In a tree with weights, that choice is made among siblings, from the top down. A cohort takes its
turn with the job that is first within it, and with its own share.

Indexed queues and cohorts join as their turn comes. Once a line is passed, the indexed ones of its
kind are left out: they would find no room either, unless some is held for them.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from klamm.model.backfill import backfill_order
from klamm.model.shares import ShareAccount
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


class _Entry(Struct, order=True):
    """Sorts siblings."""

    turn: Turn
    """Of its first line."""
    is_estimate: bool
    """Of a cohort that has not been looked into. Its turn is no earlier than this one."""
    account: ShareAccount
    lines: list[_LineEntry]
    """Of a queue: a heap."""


class _Cursor(Struct, order=True):
    """The next indexed line of one kind."""

    entry: IndexedLine
    position: int
    kind: LineKind


class _Children(NamedTuple):
    """Of a cohort or of the pool. Both are heaps."""

    entries: list[_Entry]
    cursors: list[_Cursor]


class FairOrder:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._was_served = False
        unindexed = pool.index.unindexed.values()
        self._reclaimed_roots = {queue.root for queue in unindexed if queue.waits_to_reclaim}
        self._children: dict[ShareAccount, _Children] = {}
        self._joined: set[PoolQueue] = set()
        self._passed: set[LineKind] = set()
        self._backfilling: set[PoolQueue] = set()

    def served(self) -> None:
        """The latest line was served, and takes another turn if it has jobs left."""
        self._was_served = True

    def __iter__(self) -> Iterator[Line]:
        top = self._pool.shares.top
        self._join_unindexed_queues()
        while self._first(top):
            entry = heapq.heappop(self._children[top].entries)
            while not entry.lines:
                entry = heapq.heappop(self._children[entry.account].entries)
            lines = entry.lines
            line = heapq.heappop(lines).line
            self._was_served = False
            yield line
            while self._was_served and self._pool.only_line() is line:
                self._was_served = False
                yield line
            if not self._was_served:
                self._passed.add(line.kind)
                lines = self._shortest_first(line.queue, lines)
            elif line.ranks:
                heapq.heappush(lines, self._line_entry(line))
            self._push_queue(line.queue, lines)
            for cohort in line.queue.cohorts:
                self._push_cohort(cohort)

    def _join_unindexed_queues(self) -> None:
        """With those for which room is held."""
        pool, holds = self._pool, self._pool.holds
        holders = (each[0].job for each in (*holds.pauses.values(), *holds.earmarks.values()))
        lines = (*holds.reservations, *(job.line for job in holders if job.line))
        cohorts: dict[ShareAccount, None] = {}
        for queue in (*pool.index.unindexed.values(), *(line.queue for line in lines)):
            self._join(queue)
            cohorts |= dict.fromkeys(queue.cohorts)
        for cohort in sorted(cohorts, key=lambda each: len(each.cohorts), reverse=True):
            self._push_cohort(cohort)

    # Among siblings.

    def _first(self, parent: ShareAccount) -> _Entry | None:
        """The child whose turn it is. It stays in the heap."""
        entries = self._children_of(parent).entries
        while True:
            self._join_indexed_queues(parent)
            if not (entries and entries[0].is_estimate):
                return entries[0] if entries else None
            cohort = heapq.heappop(entries).account
            if cohort not in self._children:
                self._push_cohort(cohort)

    def _children_of(self, parent: ShareAccount) -> _Children:
        if parent not in self._children:
            indexed = self._pool.index.branches[parent]
            entries = [
                _Entry(self._turn_of(cohort, min(negated_priorities)), True, cohort, [])
                for cohort, negated_priorities in indexed.cohorts.items()
            ]
            cursors = [
                _Cursor(lines[0], 0, kind)
                for kind, lines in indexed.by_kind.items()
                if not kind.shape.unschedulable
            ]
            heapq.heapify(entries)
            heapq.heapify(cursors)
            self._children[parent] = _Children(entries, cursors)
        return self._children[parent]

    def _join_indexed_queues(self, parent: ShareAccount) -> None:
        """Those that could come before all that have joined."""
        entries, cursors = self._children[parent]
        while cursors:
            cursor = cursors[0]
            if entries and entries[0].turn < cursor.entry.turn:
                return
            heapq.heappop(cursors)
            if cursor.kind in self._passed:
                continue
            self._join(cursor.entry.queue)
            lines = self._pool.index.branches[parent].by_kind[cursor.kind]
            position = cursor.position + 1
            if position < len(lines):
                heapq.heappush(cursors, _Cursor(lines[position], position, cursor.kind))

    def _push(self, entry: _Entry) -> None:
        parent = entry.account.parent or self._pool.shares.top
        heapq.heappush(self._children_of(parent).entries, entry)

    def _push_cohort(self, cohort: ShareAccount) -> None:
        if first := self._first(cohort):
            turn = replace(
                self._turn_of(cohort, first.turn.negated_priority),
                would_be_reclaimed=first.turn.would_be_reclaimed,
                lacks_reservation=first.turn.lacks_reservation,
            )
            self._push(_Entry(turn, False, cohort, []))

    def _turn_of(self, cohort: ShareAccount, negated_priority: int) -> Turn:
        return Turn(
            negated_priority=negated_priority,
            weighted_share=cohort.weighted_share(self._pool.nodes.total),
            arrival=cohort.served_at_ms * 1000,
            uid=cohort.name,
        )

    # Within a queue.

    def _join(self, queue: PoolQueue) -> None:
        if queue in self._joined:
            return
        self._joined.add(queue)
        schedulable = (line for kind, line in queue.lines.items() if not kind.shape.unschedulable)
        lines = [self._line_entry(line) for line in schedulable]
        heapq.heapify(lines)
        self._push_queue(queue, lines)

    def _shortest_first(self, queue: PoolQueue, lines: list[_LineEntry]) -> list[_LineEntry]:
        if queue.is_strict or queue in self._backfilling:
            return lines
        self._backfilling.add(queue)
        return sorted(self._line_entry(entry.line) for entry in lines)

    def _line_entry(self, line: Line) -> _LineEntry:
        head = line.ranks[0]
        lacks_reservation = line not in self._pool.holds.reservations
        order = 0
        if line.queue in self._backfilling:
            order = backfill_order(head.arrival, line.head.demand.expected_ms)
        return _LineEntry(
            head.negated_priority, lacks_reservation, order, head.arrival, head.uid, line
        )

    def _push_queue(self, queue: PoolQueue, lines: list[_LineEntry]) -> None:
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
        self._push(_Entry(turn, False, queue, lines))

    def _would_be_reclaimed(self, line: Line) -> bool:
        root = line.queue.root
        if root in self._reclaimed_roots or self._pool.index.reclaimers[root]:
            return line.queue.borrows(line.head, line.head.members)
        return False
