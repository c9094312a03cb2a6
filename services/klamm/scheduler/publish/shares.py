"""Tells the view each queue's share of each pool."""

from collections.abc import Mapping

from klamm.model.shares import dominant_share
from klamm.runtime.core import Batch
from klamm.runtime.throttle import Throttle
from klamm.scheduler.state.pool import Pool
from klamm_schemas.private.records import SHARE_KEY, QueueShare
from klamm_schemas.topics import CATALOG


class SharePublisher:
    def __init__(self, pools: Mapping[str, Pool]) -> None:
        self._pools = pools
        # Both hold the names of a pool and of a queue.
        self._published: set[tuple[str, str]] = set()
        self._changed: Throttle[tuple[str, str]] = Throttle()

    def restored(self) -> None:
        for pool in self._pools.values():
            self._published.update((pool.name, name) for name in pool.queues)

    def note(self, pool: Pool, batch: Batch) -> None:
        """Call this after the pool is scheduled."""
        for name in pool.take_changed_queues():
            if name in pool.queues:
                self._changed.add((pool.name, name))
            elif (pool.name, name) in self._published:
                # At once, since nothing would remember it after a crash.
                self._published.remove((pool.name, name))
                batch.publish(CATALOG, f"{SHARE_KEY}{pool.name}/{name}", None)

    def publish(self, batch: Batch) -> int | None:
        for pool_name, name in self._changed.take(batch.now_ms):
            pool = self._pools[pool_name]
            if queue := pool.queues.get(name):
                self._published.add((pool.name, name))
                total = pool.nodes.total
                share = QueueShare(
                    pool=pool.name,
                    queue=name,
                    share=dominant_share(queue.used, total),
                    share_with_past_use=queue.share(total) if queue.definition.half_life else None,
                )
                batch.publish(CATALOG, f"{SHARE_KEY}{pool.name}/{name}", share)
        return self._changed.due_ms
