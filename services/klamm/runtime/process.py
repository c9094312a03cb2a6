"""What every service process does: log, answer probes, and hand over on SIGTERM."""

import asyncio
import signal
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any

import structlog
from prometheus_client import Gauge, disable_created_metrics

from klamm.runtime import collector
from klamm.runtime.health import Health
from klamm.runtime.logs import configure_logging
from klamm.runtime.settings import ServiceSettings

Serve = Callable[[Health], Coroutine[Any, Any, None]]
"""Runs until it is cancelled, and cleans up then."""

READY = Gauge("klamm_ready", "1 if /readyz says so.", ["service"])

log = structlog.get_logger()


def run_service(name: str, settings: ServiceSettings, serve: Serve) -> None:
    configure_logging(name, settings.log_level)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # The gateway holds little, and seeks a lot: aiokafka leaves each half-read fetch in a cycle.
    if name != "gateway":
        collector.tune()
    asyncio.run(_run(name, settings, serve))


async def _run(name: str, settings: ServiceSettings, serve: Serve) -> None:
    health = Health()
    READY.labels(name).set_function(lambda: float(health.obstacle() is None))
    async with health.served(settings.health_address):
        task = asyncio.create_task(serve(health))

        def stop() -> None:
            if not task.cancelling():
                log.info("stopping")
                health.obstacle = lambda: "stopping"
                task.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task
    log.info("stopped")


async def end_tasks(tasks: Collection["asyncio.Task[None]"], patience_s: float = 3) -> None:
    """Cancels them until they end: a client library can swallow a cancellation, or replace it
    with an error after which the task tries again."""
    while left := [task for task in tasks if not task.done()]:
        for task in left:
            task.cancel()
        await asyncio.wait(left, timeout=patience_s)
    await asyncio.gather(*tasks, return_exceptions=True)


async def run_together(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run until one fails, and raise its error as it is, not wrapped in a group."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
