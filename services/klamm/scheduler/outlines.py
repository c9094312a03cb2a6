"""Tells admission what kinds of nodes each pool has, so that it evicts nobody for a job that none
of them could hold."""

from collections import Counter
from collections.abc import Mapping

from klamm.model.fit import HOSTNAME
from klamm.runtime.core import ADMISSION, Batch
from klamm.runtime.throttle import Throttle
from klamm.scheduler.pool import Pool
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import Node
from klamm_schemas.private.messages import Outline

_MOST_BYTES = 128 * 1024


class Outlines:
    def __init__(self, pools: Mapping[str, Pool], partitions: int) -> None:
        self._pools = pools
        self._partitions = partitions
        self.changed: Throttle[str] = Throttle()

    def send(self, batch: Batch, now_ms: int) -> None:
        for name in self.changed.take(now_ms):
            outline = _outline(self._pools[name])
            for partition in range(self._partitions):
                batch.send(ADMISSION, partition, outline)


def _outline(pool: Pool) -> Outline:
    nodes = (host.node for host in pool.nodes.hosts.values())
    counts = Counter(
        (
            n.resources_milli,
            tuple(p for p in n.labels.items() if p[0] != HOSTNAME),
            n.features,
            n.taints,
        )
        for n in nodes
    )
    kinds = [
        (Node("", resources, dict(labels), features, taints), count)
        for (resources, labels, features, taints), count in counts.items()
    ]
    outline = Outline(pool.name, kinds)
    return outline if len(encode(outline)) <= _MOST_BYTES else Outline(pool.name, None)
