"""Runs the checks in order. A check is skipped if something that it needs has failed."""

from collections.abc import AsyncIterator
from typing import Any

from klamm.doctor.executors import check_executors
from klamm.doctor.findings import Finding, counted
from klamm.doctor.redis import check_redis
from klamm.doctor.replicas import check_replicas
from klamm.doctor.services import check_services
from klamm.runtime.kafka.clients import BROKER_ERRORS, Clients, cause_of
from klamm.runtime.kafka.layout import read_layout, topic_faults
from klamm.service.settings import ServiceSettings
from klamm_schemas.private.records import Layout
from klamm_schemas.topics import LAYOUT, TOPICS


async def run_checks(settings: ServiceSettings) -> AsyncIterator[Finding]:
    clients, layout = Clients(settings, "doctor"), None
    try:
        async with clients.admin() as admin:
            brokers = len((await admin.describe_cluster())["brokers"])
            yield Finding("kafka", "ok", f"{counted(brokers, 'broker')} at {settings.kafka}")
            existing = set(await admin.list_topics())
            layout = await read_layout(clients) if clients.name(LAYOUT.name) in existing else None
            async for finding in _check_cluster(clients, admin, brokers, existing, layout):
                yield finding
    except BROKER_ERRORS as error:
        advice = "Check that the broker runs, and KLAMM_KAFKA and the KLAMM_KAFKA_* credentials."
        yield Finding("kafka", "fault", f"{settings.kafka}: {cause_of(error)}", advice)
    yield await check_redis(settings, layout)


async def _check_cluster(
    clients: Clients, admin: Any, brokers: int, existing: set[str], layout: Layout | None
) -> AsyncIterator[Finding]:
    if layout is None:
        message = f"there is no cluster under the prefix {clients.name('')}"
        advice = "Check KLAMM_TOPIC_PREFIX, or start a service, which creates the topics."
        yield Finding("topics", "fault", message, advice)
        return
    if missing := [name for t in TOPICS if (name := clients.name(t.name)) not in existing]:
        advice = "Restart a service to create them. What they held is lost."
        yield Finding("topics", "fault", f"missing: {', '.join(missing)}", advice)
        return
    faults = await topic_faults(clients, admin, layout)
    for fault, advice in faults:
        yield Finding("topics", "fault", fault, advice)
    if not faults:
        yield Finding("topics", "ok", f"{layout.partitions} partitions each, retained as needed")
    described = await admin.describe_topics([clients.name(topic.name) for topic in TOPICS])
    for finding in check_replicas(described, brokers, clients.settings.replicas):
        yield finding
    for finding in await check_services(clients, admin, layout.partitions):
        yield finding
    for finding in await check_executors(clients, layout.partitions):
        yield finding
