"""The HTTP application: who may call, and how errors are put. Every error is `{"detail": text}`."""

import secrets
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from redis.exceptions import RedisError
from starlette.types import ASGIApp, Receive, Scope, Send

from klamm.gateway.observing import Timed
from klamm.gateway.routes import router
from klamm.runtime.errors import BadInputError, KlammError
from klamm.runtime.health import Health
from klamm.runtime.kafka.clients import BROKER_ERRORS, cause_of
from klamm.view.store import NotReadyError

_OPEN_PATHS = ("/healthz", "/readyz")


class RequireToken:
    """Outside the routes, so that no route can be added without it."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        is_known = scheme.lower() == b"bearer" and secrets.compare_digest(token, self._token)
        if is_known or scope["path"] in _OPEN_PATHS:
            await self._app(scope, receive, send)
            return
        refusal = JSONResponse(
            {"detail": "the token is missing or wrong; send Authorization: Bearer <token>"},
            401,
            {"WWW-Authenticate": "Bearer"},
        )
        await refusal(scope, receive, send)


def make_app(token: str, health: Health) -> FastAPI:
    # The stock documentation pages load scripts from a CDN.
    app = FastAPI(title="Klamm", version="1", docs_url=None, redoc_url=None)
    app.state.backend = None
    app.add_middleware(RequireToken, token=token)
    app.add_middleware(Timed)
    app.include_router(router)

    async def probe(request: Request) -> Response:
        status, kind, body = health.answer(request.url.path)
        return Response(body, status, media_type=kind)

    for path in _OPEN_PATHS:
        app.add_api_route(path, probe, include_in_schema=False)

    def explain(kind: type[Exception], status: int, words: Callable[[Any], str] = str) -> None:
        async def handle(request: Request, error: Exception) -> Response:
            return JSONResponse({"detail": words(error)}, status)

        app.add_exception_handler(kind, handle)

    explain(BadInputError, 422)
    explain(RequestValidationError, 422, _first_fault)
    explain(KlammError, 503)
    explain(NotReadyError, 503, lambda _: "the view is being rebuilt; is the projector running?")
    explain(RedisError, 503, lambda e: f"Redis does not answer, but jobs go on running: {e}")
    for kind in BROKER_ERRORS:
        explain(kind, 503, lambda error: f"Kafka does not answer: {cause_of(error)}")
    return app


def _first_fault(error: RequestValidationError) -> str:
    fault = error.errors()[0]
    return f"{fault['loc'][-1]}: {fault['msg']}"
