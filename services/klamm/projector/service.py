"""Runs the projector."""

from contextlib import suppress
from functools import partial

from redis.asyncio import Redis
from redis.exceptions import RedisError

from klamm.projector.worker import ProjectorWorker
from klamm.projector.writer import batches_of_keys
from klamm.runtime.kafka.clients import BROKER_ERRORS, Clients
from klamm.runtime.kafka.group import Group
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings
from klamm.view.connection import connect
from klamm.view.keys import Keys, prefix_of
from klamm.view.replacement import ReplacedError, follow_cluster
from klamm_schemas.private.records import Layout
from klamm_schemas.topics import PROJECTED


async def serve_projector(settings: ServiceSettings, health: Health) -> None:
    clients = Clients(settings, "projector")
    async with connect(settings) as redis:
        await follow_cluster(clients, health, partial(_project, clients, redis, health))


async def _project(clients: Clients, redis: Redis, health: Health, layout: Layout) -> None:
    wish = clients.settings.compress_view
    compresses = layout.has_compressed_view if wish is None else wish
    group = Group(
        clients,
        "projector",
        PROJECTED,
        lambda number: ProjectorWorker(clients, redis, Keys(layout.cluster_id, number), compresses),
        errors=(*BROKER_ERRORS, RedisError),
    )
    try:
        await group.run(health)
    except ReplacedError:
        with suppress(RedisError):
            await _remove_view(redis, layout)
        raise


async def _remove_view(redis: Redis, layout: Layout) -> None:
    # The cursors go first, so that no gateway shows what is left meanwhile.
    await redis.unlink(*(Keys(layout.cluster_id, n).cursor for n in range(layout.partitions)))
    async for names in batches_of_keys(redis, prefix_of(layout.cluster_id)):
        await redis.unlink(*names)
