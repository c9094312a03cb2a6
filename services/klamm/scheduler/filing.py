"""Keeps a pool's waiting queues in order from one pass to the next, so that a pass over a thousand
of them looks only at those whose turn has come.

A queue is filed while nothing about it changes: each of its lines among those of the same kind.
A queue that may preempt must be tried even when there is no room, so it is filed only while its
lines rest from the search for victims.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from sortedcontainers import SortedList

from klamm.scheduler.tenants import LineKind, Tenant

Filed = tuple[int, float, int, str, Tenant]
"""The priority of a line's head, negated, its queue's level, then the head's arrival and uid."""

_MOST_LOOSE = 8
"""Filing costs more than a look, so it pays only for a queue that then stays as it is."""


class Filing:
    def __init__(self) -> None:
        self.loose: dict[str, Tenant] = {}
        self.files: dict[LineKind, SortedList[Filed]] = {}
        self._filed: dict[str, list[tuple[LineKind, Filed]]] = {}
        self.resting: dict[str, str | None] = {}
        """The filed queues that may preempt, each with its root if it waits to reclaim there."""
        self.reclaimed: Counter[str | None] = Counter()

    def loosen(self, names: Iterable[str], waiting: Mapping[str, Tenant]) -> None:
        """These have changed. Not to be called during a pass."""
        for name in names:
            for kind, entry in self._filed.pop(name, ()):
                self.files[kind].remove(entry)
                if not self.files[kind]:
                    del self.files[kind]
            if name in self.resting:
                self.reclaimed[self.resting.pop(name)] -= 1
            if name in waiting:
                self.loose[name] = waiting[name]
            else:
                self.loose.pop(name, None)

    def file(self, total: Mapping[str, int], now_ms: int) -> None:
        quiet = [tenant for tenant in self.loose.values() if not tenant.seeks_victims(now_ms)]
        for tenant in quiet if len(quiet) > _MOST_LOOSE else ():
            del self.loose[tenant.name]
            if tenant.preempts:
                self.resting[tenant.name] = tenant.root if tenant.reclaims else None
                self.reclaimed[self.resting[tenant.name]] += 1
            level, entries = tenant.level(total), self._filed.setdefault(tenant.name, [])
            for kind, line in tenant.lines.items():
                priority, arrival, uid = line.ranks[0]
                entries.append((kind, (priority, level, arrival, uid, tenant)))
                if kind not in self.files:
                    self.files[kind] = SortedList()
                self.files[kind].add(entries[-1][1])
