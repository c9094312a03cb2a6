"""Runs the source."""

import asyncio
from urllib.parse import urlsplit

import httpx
import structlog

from klamm.buildkite.api import OutageError, RefusedError, Stacks
from klamm.buildkite.settings import BuildkiteSettings
from klamm.buildkite.stack import Stack
from klamm.client.asynchronous import AsyncClient
from klamm.client.discovery import LOOPBACK
from klamm.errors import KlammError, UnavailableError
from klamm.service.health import Health
from klamm.service.settings import ServiceSettings

log = structlog.get_logger()


async def serve_buildkite(_: ServiceSettings, health: Health) -> None:
    settings = BuildkiteSettings.load()
    http = httpx.AsyncClient(
        base_url=settings.endpoint,
        headers={"Authorization": f"Token {settings.token()}", "User-Agent": "klamm"},
        timeout=60,
        trust_env=urlsplit(settings.endpoint).hostname not in LOOPBACK,
    )
    async with http, AsyncClient() as klamm:
        stack = Stack(settings, Stacks(http, settings.buildkite_stack), klamm)
        fault: str | None = "starting"
        health.why_not_ready = lambda: fault
        while True:
            try:
                await stack.step()
                fault = None
            except (OutageError, UnavailableError) as error:
                if fault != str(error):
                    log.warning("cannot go on; trying again", cause=str(error))
                fault = str(error)
            except RefusedError as error:
                raise KlammError(f"{error}; check KLAMM_BUILDKITE_TOKEN and _QUEUE") from None
            await asyncio.sleep(settings.buildkite_poll.total_seconds())
