"""Runs the projector."""

from redis.exceptions import RedisError

from klamm.projector.worker import ProjectorWorker
from klamm.runtime.kafka.clients import BROKER_ERRORS, Clients
from klamm.runtime.kafka.group import Group
from klamm.runtime.kafka.layout import join_cluster
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings
from klamm.view.keys import Keys, connect
from klamm_schemas.topics import PROJECTED


async def serve_projector(settings: ServiceSettings, health: Health) -> None:
    clients = Clients(settings, "projector")
    async with connect(settings) as redis:
        layout = await join_cluster(clients, health)
        group = Group(
            clients,
            "projector",
            PROJECTED,
            lambda number: ProjectorWorker(clients, redis, Keys(layout.cluster_id, number)),
            errors=(*BROKER_ERRORS, RedisError),
        )
        await group.run(health)
