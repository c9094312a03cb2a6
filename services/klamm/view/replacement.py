"""Follows a Kafka that is replaced under a running projector or gateway.

The new cluster has another id, and so other keys. A service that kept the old id would go on
writing or reading a view that the others have left.
"""

from collections.abc import Awaitable, Callable

import structlog
from aiokafka.errors import KafkaError

from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import join_cluster, read_layout
from klamm.service.health import Health
from klamm_schemas.private.records import Layout

log = structlog.get_logger()


class ReplacedError(Exception):
    """The topics now belong to a cluster with another id."""


async def check_not_replaced(clients: Clients, cluster_id: str) -> None:
    layout = await read_layout(clients)
    if layout is None:
        raise KafkaError("the topics hold no cluster")
    if layout.cluster_id != cluster_id:
        raise ReplacedError


async def follow_cluster(
    clients: Clients, health: Health, serve: Callable[[Layout], Awaitable[None]]
) -> None:
    while True:
        layout = await join_cluster(clients, health)
        try:
            return await serve(layout)
        except ReplacedError:
            log.warning("Kafka now holds another cluster; joining it", left=layout.cluster_id)
