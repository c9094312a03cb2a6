"""Runs a deciding service on Kafka."""

import asyncio

from aiokafka.admin import RecordsToDelete

from klamm.runtime.core import CoreFactory, Service
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.group import Group
from klamm.runtime.kafka.lag import backlog_notes
from klamm.runtime.kafka.layout import join_cluster
from klamm.runtime.kafka.retrying import keep_trying
from klamm.runtime.kafka.worker import CoreWorker
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings
from klamm.service.tasks import run_together


async def serve_core(
    service: Service, make_core: CoreFactory, settings: ServiceSettings, health: Health
) -> None:
    clients = Clients(settings, service.name)
    layout = await join_cluster(clients, health)
    group = Group(
        clients,
        service.name,
        service.reads,
        lambda number: CoreWorker(clients, service, make_core, number, layout.partitions),
        notes=backlog_notes,
    )
    await run_together(
        group.run(health), keep_trying("trim the inboxes", lambda: _trim(clients, group))
    )


async def _trim(clients: Clients, group: Group) -> None:
    """Delete what was dealt with a while ago, which leaves time to look at recent records."""
    trimmed: dict[object, int] = {}
    while True:
        due = {
            tp: offset for tp, offset in group.positions().items() if offset > trimmed.get(tp, 0)
        }
        await asyncio.sleep(clients.settings.trim_after.total_seconds())
        if due:
            async with clients.admin() as admin:
                await admin.delete_records({p: RecordsToDelete(o) for p, o in due.items()})
            trimmed |= due
