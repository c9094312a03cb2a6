"""The order in which a pool's waiting jobs are served.

Higher priority goes first. Within a priority comes a job that has a reservation, then the queue
with the lowest dominant share for its weight, then the oldest job. A borrower goes last among
them while a queue that would only preempt it again is waiting.

Filed queues join as their turn comes. Once a line is passed, the filed ones of its kind are left
out: they would find no room either, unless some is held for them.
"""

import heapq
from collections.abc import Iterator

from klamm.scheduler.pool import Pool
from klamm.scheduler.tenants import Line, LineKind, Tenant

_Entry = tuple[int, bool, int, str, Line]
_Standing = tuple[int, bool, bool, float, int, str, list[_Entry]]


class Turns:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._is_again = False
        self._reclaimed_roots = {t.root for t in pool.filing.loose.values() if t.reclaims}
        self._queues: list[_Standing] = []
        self._joined: set[Tenant] = set()
        self._passed: set[LineKind] = set()
        files = pool.filing.files.items()
        self._cursors = [(file[0], 0, kind) for kind, file in files if not kind[0].obstacle]
        """For each kind: the next filed line, and its place in its file."""
        heapq.heapify(self._cursors)

    def again(self) -> None:
        """The latest line was served, and takes another turn if it has jobs left."""
        self._is_again = True

    def __iter__(self) -> Iterator[Line]:
        pool = self._pool
        for tenant in pool.filing.loose.values():
            self._join(tenant)
        for line in (*pool.holds.reservations, *map(pool.line_of, pool.holds.pauses)):
            if line:
                self._join(line.tenant)
        while self._has_next():
            lines = heapq.heappop(self._queues)[-1]
            line, self._is_again = heapq.heappop(lines)[-1], False
            yield line
            if not self._is_again:
                self._passed.add(line.kind)
            elif line.ranks:
                heapq.heappush(lines, self._entry(line))
            if lines:
                heapq.heappush(self._queues, self._standing(line.tenant, lines))

    def _has_next(self) -> bool:
        """Lets the filed queues join that could come before all that have."""
        while self._cursors:
            (priority, level, arrival, uid, tenant), place, kind = self._cursors[0]
            if self._queues and self._queues[0][:6] < (priority, False, True, level, arrival, uid):
                break
            heapq.heappop(self._cursors)
            if kind in self._passed:
                continue
            self._join(tenant)
            file = self._pool.filing.files[kind]
            if place + 1 < len(file):
                heapq.heappush(self._cursors, (file[place + 1], place + 1, kind))
        return bool(self._queues)

    def _join(self, tenant: Tenant) -> None:
        if tenant not in self._joined:
            self._joined.add(tenant)
            lines = [self._entry(line) for line in tenant.lines.values() if not line.shape.obstacle]
            heapq.heapify(lines)
            if lines:
                heapq.heappush(self._queues, self._standing(tenant, lines))

    def _entry(self, line: Line) -> _Entry:
        priority, arrival, uid = line.ranks[0]
        return priority, line not in self._pool.holds.reservations, arrival, uid, line

    def _standing(self, tenant: Tenant, lines: list[_Entry]) -> _Standing:
        priority, is_unreserved, arrival, uid, line = lines[0]
        level = tenant.level(self._pool.nodes.total) if len(self._pool.waiting) > 1 else 0
        is_reclaimed = (
            tenant.root in self._reclaimed_roots or self._pool.filing.reclaimed[tenant.root]
        )
        is_last = bool(is_reclaimed and tenant.would_borrow(line.head))
        return priority, is_last, is_unreserved, level, arrival, uid, lines
