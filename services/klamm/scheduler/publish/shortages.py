"""Tells admission which jobs hold quota and wait for nodes, and when a refusal may be outdated.

A pool that has room sends nothing.
"""

import heapq
from itertools import islice

from klamm.model.numbers import earliest
from klamm.runtime.core import ADMISSION, Batch
from klamm.runtime.throttle import Throttle
from klamm.scheduler.state import State
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import PoolQueue
from klamm_schemas.private.proposals import PoolChanged, WaitingForNodes

_MOST_JOBS_NAMED = 64


class ShortagePublisher:
    def __init__(self, state: State) -> None:
        self._state = state
        self._changed_pools: Throttle[str] = Throttle()
        # Both go by the names of a pool and of a queue.
        self._changed_queues: Throttle[tuple[str, str]] = Throttle()
        self._roots: dict[tuple[str, str], str] = {}
        """Of the queues of which admission was last told that jobs wait."""

    def note(self, pool: Pool) -> None:
        """Call this after the pool is scheduled."""
        if pool.room_changed and pool.proposers:
            self._changed_pools.add(pool.name)
        pool.room_changed = False
        for name in pool.changed_queues:
            queue = pool.waiting.get(name)
            if (queue and queue.has_quota) or (pool.name, name) in self._roots:
                self._changed_queues.add((pool.name, name))

    def publish(self, batch: Batch) -> int | None:
        for name in self._changed_pools.take(batch.now_ms):
            pool = self._state.pools[name]
            for partition in sorted(pool.proposers):
                batch.send(ADMISSION, partition, PoolChanged(pool=name))
            pool.proposers.clear()
        for pool_name, name in self._changed_queues.take(batch.now_ms):
            self._tell_who_waits(self._state.pools[pool_name], name, batch)
        return earliest(self._changed_pools.due_ms, self._changed_queues.due_ms)

    def _tell_who_waits(self, pool: Pool, name: str, batch: Batch) -> None:
        root = self._roots.pop((pool.name, name), None)
        pending: dict[str, int] = {}
        if (queue := pool.waiting.get(name)) and queue.has_quota:
            root = self._roots[pool.name, name] = queue.root
            pending = self._pending(queue)
        if root is not None:
            batch.send(
                ADMISSION, root, WaitingForNodes(pool=pool.name, queue=name, pending=pending)
            )

    def _pending(self, queue: PoolQueue) -> dict[str, int]:
        ranks = heapq.merge(*(line.ranks for line in queue.lines.values()))
        return {
            rank.uid: self._state.jobs[rank.uid].pending for rank in islice(ranks, _MOST_JOBS_NAMED)
        }
