"""Runs the gateway."""

import asyncio
import socket
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import Field, SecretStr
from redis.asyncio import Redis

from klamm.auth.token import ensure_token
from klamm.errors import BadInputError, KlammError
from klamm.gateway.app import make_app
from klamm.gateway.authentication import Authenticator
from klamm.gateway.backend import Backend
from klamm.gateway.connections import Connection, limit_unsent_bytes
from klamm.gateway.gauges import refresh_gauges
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.retrying import keep_trying
from klamm.service.health import Health
from klamm.service.settings import Address, ServiceSettings, Settings, split_address
from klamm.service.tasks import run_together
from klamm.view.connection import connect
from klamm.view.replacement import follow_cluster
from klamm_schemas.private.records import Layout
from klamm_schemas.values import Quantity

_SHORTEST_TOKEN = 16


class GatewaySettings(Settings):
    """The gateway."""

    gateway_address: Address = "127.0.0.1:8470"
    """Where the gateway listens."""
    token: SecretStr = SecretStr("")
    """The admin's token, of at least 16 characters. The gateway needs this or the file."""
    token_file: Path | None = None
    """A file with the admin's token. The gateway fills it if it is missing."""
    keyring_file: Path | None = None
    """The file with the hashes of the other tokens. `klamm up` and Compose set it."""
    rate_limit: float = Field(default=1000, gt=0, allow_inf_nan=False)
    """The requests a second for each token at each gateway, unless the token has a limit of its
    own."""
    max_body: Quantity = Field(default=Decimal(16 * 2**20), ge=1)
    """The largest body of a request, in bytes."""


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The process handles signals, the same way for every service."""
        return nullcontext()


async def serve_gateway(settings: ServiceSettings, health: Health) -> None:
    own = GatewaySettings.load()
    token = own.token.get_secret_value()
    if not token and own.token_file:
        token = ensure_token(own.token_file)
    if len(token) < _SHORTEST_TOKEN:
        raise BadInputError(
            f"KLAMM_TOKEN must be set to a secret of at least {_SHORTEST_TOKEN} characters, "
            "or KLAMM_TOKEN_FILE to a file for one, since whoever can call the gateway can run "
            "code on the executors"
        )
    clients = Clients(settings, "gateway")
    app = make_app(
        Authenticator(token, own.keyring_file, own.rate_limit), int(own.max_body), health
    )
    app.state.settings = settings
    config = uvicorn.Config(
        app,
        http=Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    async with connect(settings) as redis:
        http = asyncio.create_task(server.serve([_listen(own.gateway_address)]))
        kafka = asyncio.create_task(
            follow_cluster(clients, health, partial(_connect, app, clients, redis, health))
        )
        try:
            done, _ = await asyncio.wait([http, kafka], return_when="FIRST_COMPLETED")
            for task in done:
                task.result()
        finally:
            # In this order, so that requests under way still get their answers.
            server.should_exit = True
            await asyncio.wait([http])
            kafka.cancel()
            await asyncio.wait([kafka])


async def _connect(
    app: FastAPI, clients: Clients, redis: Redis, health: Health, layout: Layout
) -> None:
    backend = Backend(clients, redis, layout)
    app.state.backend = backend
    health.before_scrape = partial(refresh_gauges, backend.store, backend.monitor)
    health.why_not_ready = lambda: None if backend.sender.is_connected else "connecting to Kafka"
    await run_together(keep_trying("use Kafka", backend.sender.connect), backend.monitor.run())


def _listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise KlammError(f"cannot listen on KLAMM_GATEWAY_ADDRESS: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    limit_unsent_bytes(listener)
    return listener
