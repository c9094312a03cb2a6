"""Runs the checks in order. A check is skipped if something that it needs has failed."""

from collections.abc import AsyncIterator
from typing import Any

from redis.exceptions import RedisError

from klamm.doctor.executors import check_executors
from klamm.doctor.findings import Finding, counted
from klamm.doctor.services import check_services
from klamm.runtime.kafka.clients import BROKER_ERRORS, Clients, cause_of
from klamm.runtime.kafka.layout import read_layout, topic_faults
from klamm.service.settings import ServiceSettings
from klamm.view.keys import connect
from klamm.view.store import NotReadyError, Store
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
            async for finding in _check_cluster(clients, admin, existing, layout):
                yield finding
    except BROKER_ERRORS as error:
        advice = "Check that the broker runs, and KLAMM_KAFKA and the KLAMM_KAFKA_* credentials."
        yield Finding("kafka", "fault", f"{settings.kafka}: {cause_of(error)}", advice)
    yield await _check_redis(settings, layout)


async def _check_cluster(
    clients: Clients, admin: Any, existing: set[str], layout: Layout | None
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
    for finding in await check_services(clients, admin, layout.partitions):
        yield finding
    for finding in await check_executors(clients, layout.partitions):
        yield finding


async def _check_redis(settings: ServiceSettings, layout: Layout | None) -> Finding:
    redis: Any = connect(settings)
    try:
        await redis.ping()
        memory = await redis.info("memory")
        if layout:
            await Store(redis, layout).check_ready()
    except RedisError as error:
        advice = "Check that it runs, and KLAMM_REDIS. Jobs go on running meanwhile."
        return Finding("redis", "fault", str(error), advice)
    except NotReadyError:
        advice = "Wait for the projector, and check that it uses this Redis."
        return Finding("redis", "fault", "the view is not complete", advice)
    finally:
        await redis.aclose()
    if memory.get("maxmemory") and memory.get("maxmemory_policy", "").startswith("allkeys"):
        advice = "Set maxmemory-policy to noeviction."
        return Finding("redis", "warning", "it may evict jobs from the view", advice)
    return Finding("redis", "ok", f"answers, and uses {memory['used_memory_human']}")
