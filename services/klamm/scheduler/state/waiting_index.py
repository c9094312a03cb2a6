"""Keeps a pool's waiting queues sorted from one cycle to the next, so that a cycle over a thousand
of them looks only at those whose turn has come.

A queue is indexed while nothing about it changes: each of its lines is sorted among those of the
same kind that have the same parent in the tree of shares. A queue that may preempt must be tried
even when there is no room, so it is indexed only while it backs off from the search for victims.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from sortedcontainers import SortedList

from klamm.model.shares import ShareAccount
from klamm.scheduler.state.queues import LineKind, PoolQueue

_MOST_UNINDEXED = 8
"""Indexing costs more than a look, so it pays only for a queue that then stays as it is."""


class Turn(Struct, frozen=True, order=True, kw_only=True, gc=False):
    """Sorts the heads of lines in the order in which they are served. False comes before True."""

    negated_priority: int
    would_be_reclaimed: bool = False
    """It would borrow, while a queue waits that would only preempt it again."""
    lacks_reservation: bool = True
    weighted_share: float
    arrival: int
    uid: str


class IndexedLine(NamedTuple):
    turn: Turn
    queue: PoolQueue


@dataclass(slots=True)
class IndexedBranch:
    """What is indexed under one cohort, or under the pool itself."""

    by_kind: dict[LineKind, SortedList[IndexedLine]] = field(default_factory=dict)
    """The lines of the queues that are its own children."""
    cohorts: dict[ShareAccount, Counter[int]] = field(default_factory=dict)
    """Its other children. Each comes with the negated priorities of the lines anywhere below it."""


class _IndexedQueue(NamedTuple):
    above: list[ShareAccount]
    """From its parent to the pool, as they were when it was indexed."""
    lines: list[tuple[LineKind, IndexedLine]]


class WaitingIndex:
    def __init__(self, top: ShareAccount) -> None:
        self._top = top
        self.unindexed: dict[str, PoolQueue] = {}
        """The waiting queues that every cycle looks at."""
        self.branches: dict[ShareAccount, IndexedBranch] = defaultdict(IndexedBranch)
        self._by_queue: dict[str, _IndexedQueue] = {}
        self.backing_off: dict[str, str | None] = {}
        """The indexed queues that may preempt, each with its root if it waits to reclaim there."""
        self.reclaimers: Counter[str | None] = Counter()
        """How many of those wait to reclaim, by root."""

    def invalidate(self, names: Iterable[str], waiting: Mapping[str, PoolQueue]) -> None:
        """These queues have changed. Not to be called during a cycle."""
        for name in names:
            if indexed := self._by_queue.pop(name, None):
                self._remove(indexed)
            if name in self.backing_off:
                root = self.backing_off.pop(name)
                self.reclaimers[root] -= 1
            if name in waiting:
                self.unindexed[name] = waiting[name]
            else:
                self.unindexed.pop(name, None)

    def index_quiet_queues(self, total: Mapping[str, int], now_ms: int) -> None:
        quiet = [queue for queue in self.unindexed.values() if not queue.seeks_victims(now_ms)]
        is_crowded = len(quiet) + len(self._by_queue) > _MOST_UNINDEXED
        for queue in quiet:
            # A look at a queue in a tree is also one at each cohort above it, and their children.
            if len(quiet) > _MOST_UNINDEXED or (queue.cohorts and is_crowded):
                self._index(queue, queue.weighted_share(total))

    def _index(self, queue: PoolQueue, weighted_share: float) -> None:
        del self.unindexed[queue.name]
        if queue.can_preempt:
            root = queue.root if queue.waits_to_reclaim else None
            self.backing_off[queue.name] = root
            self.reclaimers[root] += 1
        indexed = self._by_queue[queue.name] = _IndexedQueue([*queue.cohorts, self._top], [])
        by_kind = self.branches[indexed.above[0]].by_kind
        for kind, line in queue.lines.items():
            head = line.ranks[0]
            turn = Turn(
                negated_priority=head.negated_priority,
                weighted_share=weighted_share,
                arrival=head.arrival,
                uid=head.uid,
            )
            entry = IndexedLine(turn, queue)
            indexed.lines.append((kind, entry))
            if kind not in by_kind:
                by_kind[kind] = SortedList()
            by_kind[kind].add(entry)
            self._count_in_cohorts(indexed, turn.negated_priority, 1)

    def _remove(self, indexed: _IndexedQueue) -> None:
        by_kind = self.branches[indexed.above[0]].by_kind
        for kind, entry in indexed.lines:
            by_kind[kind].remove(entry)
            if not by_kind[kind]:
                del by_kind[kind]
            self._count_in_cohorts(indexed, entry.turn.negated_priority, -1)

    def _count_in_cohorts(self, indexed: _IndexedQueue, negated_priority: int, sign: int) -> None:
        for cohort, parent in pairwise(indexed.above):
            siblings = self.branches[parent].cohorts
            priorities = siblings.setdefault(cohort, Counter())
            priorities[negated_priority] += sign
            if not priorities[negated_priority]:
                del priorities[negated_priority]
            if not priorities:
                del siblings[cohort]
