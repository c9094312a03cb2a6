"""What every service process does: log, answer probes, and hand over on SIGTERM."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog
import uvloop
from prometheus_client import Gauge, disable_created_metrics

from klamm.service import collector
from klamm.service.health import Health
from klamm.service.logs import configure_logging
from klamm.service.settings import ServiceSettings

Serve = Callable[[Health], Coroutine[Any, Any, None]]
"""Runs until it is cancelled, and cleans up then."""

READY = Gauge("klamm_ready", "1 if /readyz says so.", ["service"])

log = structlog.get_logger()


def run_service(name: str, settings: ServiceSettings, serve: Serve) -> None:
    configure_logging(name, settings.log_level)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    collector.tune(name)
    uvloop.run(_run(name, settings, serve))


async def _run(name: str, settings: ServiceSettings, serve: Serve) -> None:
    health = Health()
    READY.labels(name).set_function(lambda: float(health.why_not_ready() is None))
    async with health.served(settings.health_address):
        task = asyncio.create_task(serve(health))

        def stop() -> None:
            if not task.cancelling():
                log.info("stopping")
                health.why_not_ready = lambda: "stopping"
                task.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task
    log.info("stopped")
