"""Liveness, readiness and metrics over HTTP.

They are served from the service's own event loop, so a loop that hangs fails its probes. That
rules out the threaded server of prometheus-client. The server of aiohttp would cost every service
memory and start-up time, so the few lines of HTTP are written out here.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from klamm.errors import KlammError
from klamm.service.settings import split_address

_REQUEST_TIMEOUT_S = 5


class Health:
    def __init__(self) -> None:
        self.why_not_ready: Callable[[], str | None] = lambda: "starting"
        """Says why the service is not ready. The service replaces it as it gets going."""
        self.before_scrape: Callable[[], Awaitable[None]] | None = None

    def answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        """Returns the status, the content type and the body."""
        if path == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest()
        if path == "/readyz" and (why_not_ready := self.why_not_ready()):
            return HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", f"{why_not_ready}\n".encode()
        if path in ("/healthz", "/readyz"):
            return HTTPStatus.OK, "text/plain", b"ok\n"
        return HTTPStatus.NOT_FOUND, "text/plain", b"try /healthz, /readyz or /metrics\n"

    @asynccontextmanager
    async def served(self, address: str | None) -> AsyncIterator[None]:
        if address is None:
            yield
            return
        try:
            server = await asyncio.start_server(self._handle, *split_address(address))
        except OSError as error:
            raise KlammError(f"cannot listen on KLAMM_HEALTH_ADDRESS: {error}") from None
        async with server:
            yield

    async def _handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, IndexError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_REQUEST_TIMEOUT_S):
                target = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode("latin-1")
                path = target.partition("?")[0]
                if path == "/metrics" and self.before_scrape:
                    await self.before_scrape()
                status, kind, body = self.answer(path)
                head = (
                    f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
                    f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
                )
                writer.write(head.encode() + body)
                await writer.drain()
        writer.close()
