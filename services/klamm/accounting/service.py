"""Runs accounting."""

import asyncio
import os
import sys
from typing import NoReturn

import structlog

from klamm.accounting.app import make_app
from klamm.accounting.monitor import Monitor
from klamm.runtime.kafka.clients import DEADLINE_S, Clients, cause_of
from klamm.runtime.kafka.layout import join_cluster
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings
from klamm_schemas.topics import USAGE

_CHECK_EVERY_S = 1
_STALLED_S = 30

log = structlog.get_logger()


async def serve_accounting(settings: ServiceSettings, health: Health) -> None:
    clients = Clients(settings, "accounting")
    app = make_app(clients, (await join_cluster(clients, health)).partitions)
    monitor = Monitor(app, clients.name(USAGE.name))
    health.why_not_ready = monitor.why_not_ready
    starting = asyncio.create_task(app.start())
    try:
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            if error := app.crash_reason or (starting.done() and starting.exception()):
                _restart_process(cause_of(error))
            monitor.update()
            if monitor.stalled_s > _STALLED_S:
                _restart_process(f"no progress for {_STALLED_S} s: {monitor.why_not_ready()}")
    finally:
        starting.cancel()
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=DEADLINE_S)


def _restart_process(cause: str) -> NoReturn:
    """After an outage Faust can hang in a rebalance, with a thread that keeps its partitions and
    that nothing can stop. So the process replaces itself."""
    log.warning("starting Faust anew", cause=cause)
    os.execv(sys.executable, sys.orig_argv)
