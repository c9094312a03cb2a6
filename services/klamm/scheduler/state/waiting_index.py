"""Keeps a pool's waiting queues sorted from one cycle to the next, so that a cycle over a thousand
of them looks only at those whose turn has come.

A queue is indexed while nothing about it changes: each of its lines is sorted among those of the
same kind. A queue that may preempt must be tried even when there is no room, so it is indexed only
while it backs off from the search for victims.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct
from sortedcontainers import SortedList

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


class WaitingIndex:
    def __init__(self) -> None:
        self.unindexed: dict[str, PoolQueue] = {}
        """The waiting queues that every cycle looks at."""
        self.by_kind: dict[LineKind, SortedList[IndexedLine]] = {}
        self._by_queue: dict[str, list[tuple[LineKind, IndexedLine]]] = {}
        self.backing_off: dict[str, str | None] = {}
        """The indexed queues that may preempt, each with its root if it waits to reclaim there."""
        self.reclaimers: Counter[str | None] = Counter()
        """How many of those wait to reclaim, by root."""

    def invalidate(self, names: Iterable[str], waiting: Mapping[str, PoolQueue]) -> None:
        """These queues have changed. Not to be called during a cycle."""
        for name in names:
            for kind, entry in self._by_queue.pop(name, ()):
                self.by_kind[kind].remove(entry)
                if not self.by_kind[kind]:
                    del self.by_kind[kind]
            if name in self.backing_off:
                root = self.backing_off.pop(name)
                self.reclaimers[root] -= 1
            if name in waiting:
                self.unindexed[name] = waiting[name]
            else:
                self.unindexed.pop(name, None)

    def index_quiet_queues(self, total: Mapping[str, int], now_ms: int) -> None:
        quiet = [queue for queue in self.unindexed.values() if not queue.seeks_victims(now_ms)]
        if len(quiet) > _MOST_UNINDEXED:
            for queue in quiet:
                self._index(queue, queue.weighted_share(total))

    def _index(self, queue: PoolQueue, weighted_share: float) -> None:
        del self.unindexed[queue.name]
        if queue.can_preempt:
            root = queue.root if queue.waits_to_reclaim else None
            self.backing_off[queue.name] = root
            self.reclaimers[root] += 1
        entries = self._by_queue[queue.name] = []
        for kind, line in queue.lines.items():
            head = line.ranks[0]
            turn = Turn(
                negated_priority=head.negated_priority,
                weighted_share=weighted_share,
                arrival=head.arrival,
                uid=head.uid,
            )
            entry = IndexedLine(turn, queue)
            entries.append((kind, entry))
            if kind not in self.by_kind:
                self.by_kind[kind] = SortedList()
            self.by_kind[kind].add(entry)
