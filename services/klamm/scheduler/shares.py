"""Tells the view each queue's share of each pool."""

from collections.abc import Mapping

from klamm.runtime.core import Batch
from klamm.runtime.throttle import Throttle
from klamm.scheduler.pool import Pool
from klamm_schemas.private.records import SHARE_KEY, QueueShare
from klamm_schemas.topics import CATALOG


class Shares:
    def __init__(self, pools: Mapping[str, Pool]) -> None:
        self._pools = pools
        self._published: set[tuple[str, str]] = set()
        self._throttle: Throttle[tuple[str, str]] = Throttle()

    @property
    def due_ms(self) -> int | None:
        return self._throttle.due_ms

    def restored(self) -> None:
        self._published = {(p.name, queue) for p in self._pools.values() for queue in p.tenants}

    def note(self, pool: Pool, batch: Batch) -> None:
        for queue in pool.take_touched():
            if queue in pool.tenants:
                self._throttle.add((pool.name, queue))
            elif (pool.name, queue) in self._published:
                # At once, since nothing would remember it after a crash.
                self._published.remove((pool.name, queue))
                batch.publish(CATALOG, f"{SHARE_KEY}{pool.name}/{queue}", None)

    def publish(self, batch: Batch, now_ms: int) -> None:
        for name, queue in self._throttle.take(now_ms):
            if tenant := self._pools[name].tenants.get(queue):
                self._published.add((name, queue))
                share = QueueShare(
                    pool=name, queue=queue, share=tenant.share(self._pools[name].nodes.total)
                )
                batch.publish(CATALOG, f"{SHARE_KEY}{name}/{queue}", share)
