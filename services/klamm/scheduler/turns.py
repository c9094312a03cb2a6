"""The order in which a pool's waiting jobs are served.

Higher priority goes first. Within a priority comes a job that has a reservation, then the queue
with the lowest dominant share for its weight, then the oldest job. A borrower goes last among
them while a queue that would only preempt it again is waiting.
"""

import heapq
from collections.abc import Iterator

from klamm.scheduler.pool import Pool
from klamm.scheduler.tenants import Line, Tenant

_Entry = tuple[int, bool, int, str, Line]


class Turns:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._is_again = False
        self._reclaimed_roots = {
            tenant.root
            for tenant in pool.waiting.values()
            if tenant.policy.reclaim_within_cohort == "any"
            and any(tenant.would_borrow(line.head) is False for line in tenant.lines.values())
        }

    def again(self) -> None:
        """The latest line was served, and takes another turn if it has jobs left."""
        self._is_again = True

    def __iter__(self) -> Iterator[Line]:
        queues = []
        for tenant in self._pool.waiting.values():
            lines = [self._entry(line) for line in tenant.lines.values() if not line.shape.obstacle]
            heapq.heapify(lines)
            queues += [self._standing(tenant, lines)] if lines else []
        heapq.heapify(queues)
        while queues:
            lines = heapq.heappop(queues)[-1]
            line, self._is_again = heapq.heappop(lines)[-1], False
            yield line
            if self._is_again and line.ranks:
                heapq.heappush(lines, self._entry(line))
            if lines:
                heapq.heappush(queues, self._standing(line.tenant, lines))

    def _entry(self, line: Line) -> _Entry:
        priority, arrival, uid = line.ranks[0]
        return priority, line not in self._pool.holds.reservations, arrival, uid, line

    def _standing(
        self, tenant: Tenant, lines: list[_Entry]
    ) -> tuple[int, bool, bool, float, int, str, list[_Entry]]:
        priority, is_unreserved, arrival, uid, line = lines[0]
        level = tenant.level(self._pool.nodes.total) if len(self._pool.waiting) > 1 else 0
        is_last = tenant.root in self._reclaimed_roots and bool(tenant.would_borrow(line.head))
        return priority, is_last, is_unreserved, level, arrival, uid, lines
