"""Metrics of the gateway's requests."""

import time

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUESTS = Histogram("klamm_http_request_seconds", "Time to answer.", ["route", "status"])


class RequestMetrics:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began_at = time.monotonic()

        async def send_and_measure(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route's pattern, since a label for each job id would never stop growing.
                route = getattr(scope.get("route"), "path", "other")
                REQUESTS.labels(route, message["status"]).observe(time.monotonic() - began_at)
            await send(message)

        await self._app(scope, receive, send_and_measure)
