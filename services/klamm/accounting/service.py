"""Runs accounting."""

import asyncio
import os
import sys
from typing import NoReturn

import structlog

from klamm.accounting.app import make_app
from klamm.accounting.watching import Watch
from klamm.runtime.kafka.clients import DEADLINE_S, Clients, cause_of
from klamm.runtime.kafka.layout import join_cluster
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings
from klamm_schemas.topics import USAGE

_LOOK_EVERY_S = 1
_STALLED_S = 30

log = structlog.get_logger()


async def serve_accounting(settings: ServiceSettings, health: Health) -> None:
    clients = Clients(settings, "accounting")
    app = make_app(clients, (await join_cluster(clients, health)).partitions)
    watch = Watch(app, clients.name(USAGE.name))
    health.obstacle = watch.obstacle
    starting = asyncio.create_task(app.start())
    try:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            if error := app.crash_reason or (starting.done() and starting.exception()):
                _start_anew(cause_of(error))
            watch.look()
            if watch.stalled_s > _STALLED_S:
                _start_anew(f"no progress for {_STALLED_S} s: {watch.obstacle()}")
    finally:
        starting.cancel()
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=DEADLINE_S)


def _start_anew(cause: str) -> NoReturn:
    """After an outage Faust can hang in a rebalance, with a thread that keeps its partitions and
    that nothing can stop. So the process replaces itself."""
    log.warning("starting Faust anew", cause=cause)
    os.execv(sys.executable, sys.orig_argv)
