"""Tells admission what kinds of nodes each pool has, so that it evicts nobody for a job that none
of them could hold."""

from collections.abc import Mapping

from klamm.model.node_kinds import kinds_of
from klamm.runtime.core import ADMISSION, Batch
from klamm.runtime.throttle import Throttle
from klamm.scheduler.state.pool import Pool


class NodeKindsPublisher:
    def __init__(self, pools: Mapping[str, Pool], partitions: int) -> None:
        self._pools = pools
        self._partitions = partitions
        self._changed: Throttle[str] = Throttle()

    def note(self, pool: Pool) -> None:
        """Call this before the pool is scheduled."""
        if pool.nodes_changed:
            self._changed.add(pool.name)

    def publish(self, batch: Batch) -> int | None:
        for name in self._changed.take(batch.now_ms):
            nodes = self._pools[name].nodes.by_key.values()
            kinds = kinds_of(name, (node.spec for node in nodes))
            for partition in range(self._partitions):
                batch.send(ADMISSION, partition, kinds)
        return self._changed.due_ms
