"""Assembles the HTTP application. Every error is answered with `{"detail": text}`."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from redis.exceptions import RedisError

from klamm.errors import BadInputError, ForbiddenError, KlammError, NotFoundError
from klamm.gateway.authentication import OPEN_PATHS, Authenticator, RequireToken
from klamm.gateway.lag_header import ReportLag
from klamm.gateway.openapi import describe_api
from klamm.gateway.request_metrics import RequestMetrics
from klamm.gateway.routes import bulk, jobs, logs, pipelines, records, schedules, sharing
from klamm.gateway.web import Page
from klamm.runtime.kafka.clients import BROKER_ERRORS, cause_of
from klamm.service.health import Health
from klamm.view.condition import NotReadyError
from klamm.view.server import describe_error


def make_app(authenticator: Authenticator, max_body_bytes: int, health: Health) -> FastAPI:
    # The stock documentation pages load scripts from a CDN.
    app = FastAPI(title="Klamm", version="1", docs_url=None, redoc_url=None)
    app.state.backend = None
    app.state.max_body_bytes = max_body_bytes
    page = Page()
    app.add_middleware(ReportLag)
    app.add_middleware(RequireToken, authenticator=authenticator, page=page)
    app.add_middleware(RequestMetrics)
    # The route for a rerun comes before the one that takes any verb.
    for routes in (pipelines, jobs, logs, bulk, schedules, sharing, records):
        app.include_router(routes.router, prefix="/v1")
    app.add_api_route("/", lambda: page.response(), include_in_schema=False)
    describe_api(app)

    async def probe(request: Request) -> Response:
        status, kind, body = health.answer(request.url.path)
        return Response(body, status, media_type=kind)

    for path in OPEN_PATHS:
        app.add_api_route(path, probe, include_in_schema=False)

    def answer_with(
        kind: type[Exception], status: int, describe: Callable[[Any], str] = str
    ) -> None:
        async def handle(request: Request, error: Exception) -> Response:
            return JSONResponse({"detail": describe(error)}, status)

        app.add_exception_handler(kind, handle)

    answer_with(BadInputError, 422)
    answer_with(RequestValidationError, 422, _first_fault)
    answer_with(ForbiddenError, 403)
    answer_with(NotFoundError, 404)
    answer_with(KlammError, 503)
    answer_with(NotReadyError, 503)
    answer_with(RedisError, 503, describe_error)
    for kind in BROKER_ERRORS:
        answer_with(kind, 503, lambda error: f"Kafka does not answer: {cause_of(error)}")
    return app


def _first_fault(error: RequestValidationError) -> str:
    fault = error.errors()[0]
    # The place of a parameter that is repeated ends with its position.
    name = [part for part in fault["loc"] if isinstance(part, str)][-1]
    return f"{name}: {fault['msg']}"
