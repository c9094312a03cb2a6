"""Runs accounting."""

import asyncio
import time
from typing import Any

from aiokafka.errors import KafkaError

from klamm.accounting.app import make_app
from klamm.runtime.health import Health
from klamm.runtime.kafka.clients import DEADLINE_S, Clients
from klamm.runtime.kafka.layout import join_cluster
from klamm.runtime.kafka.retrying import keep_trying
from klamm.runtime.settings import ServiceSettings
from klamm.runtime.telemetry import Telemetry
from klamm_schemas.topics import USAGE

_LOOK_EVERY_S = 1


async def serve_accounting(settings: ServiceSettings, health: Health) -> None:
    clients = Clients(settings, "accounting")

    async def attempt() -> None:
        app = make_app(clients, (await join_cluster(clients, health)).partitions)
        health.obstacle = lambda: None if _is_working(app) else "restoring"
        starting = asyncio.create_task(app.start())
        try:
            await _watch(app, starting, clients.name(USAGE.name))
        finally:
            health.obstacle = lambda: "stopping"
            starting.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=DEADLINE_S)

    await keep_trying("run Faust", attempt)


def _is_working(app: Any) -> bool:
    return bool(app.tables.recovery.completed.is_set() and not app.rebalancing)


async def _watch(app: Any, starting: "asyncio.Task[None]", topic: str) -> None:
    """Keeps the metrics, until Faust gives up."""
    partitions: dict[int, Telemetry] = {}
    idle_since = time.monotonic()
    try:
        while not app.crashed:
            await asyncio.sleep(_LOOK_EVERY_S)
            if starting.done():
                starting.result()
            if not _is_working(app):
                continue
            places = {tp.partition: tp for tp in app.consumer.assignment() if tp.topic == topic}
            for number in partitions.keys() - places.keys():
                partitions.pop(number).close()
            for number, place in places.items():
                if number not in partitions:
                    partitions[number] = Telemetry("accounting", number)
                    partitions[number].restored(time.monotonic() - idle_since)
                end = app.monitor.tp_end_offsets.get(place, 0)
                read = app.monitor.tp_read_offsets.get(place, -1) + 1
                partitions[number].lags(USAGE.name, end - read)
            idle_since = time.monotonic()
    finally:
        for telemetry in partitions.values():
            telemetry.close()
    raise KafkaError("Faust has stopped") from app.crash_reason
