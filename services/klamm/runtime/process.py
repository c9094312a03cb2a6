"""What every service process does: log, answer probes, and hand over on SIGTERM."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog
from prometheus_client import Gauge, disable_created_metrics

from klamm.runtime.health import Health
from klamm.runtime.settings import ServiceSettings

Serve = Callable[[Health], Coroutine[Any, Any, None]]
"""Runs until it is cancelled, and cleans up then."""

READY = Gauge("klamm_ready", "1 if /readyz says so.", ["service"])

log = structlog.get_logger()


def run_service(name: str, settings: ServiceSettings, serve: Serve) -> None:
    _configure_logging(name, settings.log_level)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # A step makes many short-lived objects and no cycles; collecting every 700 is wasted work.
    gc.set_threshold(50_000, 20, 100)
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


async def run_together(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run until one fails, and raise its error as it is, not wrapped in a group."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


def _configure_logging(service: str, level: str) -> None:
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.dev.ConsoleRenderer()
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        processors=shared,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    structlog.contextvars.bind_contextvars(service=service)

    handler = logging.StreamHandler(sys.stderr)
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *shared]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    # It logs each retry, many times a second. Klamm logs the outage once.
    logging.getLogger("aiokafka").propagate = level == "debug"
