"""The Faust application: one agent, and one table whose changelog is `usage-by-hour`.

Faust may repeat a record after a crash, which the revisions make harmless. The projector copies
the changelog into the view.
"""

import asyncio
from typing import Any

import faust
import structlog

from klamm.accounting.consumer import RebalanceSafeConsumer
from klamm.accounting.hours import keep
from klamm.runtime.kafka.clients import MAX_RECORD_BYTES, Clients
from klamm_schemas.codec import decode
from klamm_schemas.private.usage import HourlyUsage
from klamm_schemas.topics import USAGE, USAGE_BY_HOUR

log = structlog.get_logger()


class _App(faust.App):  # type: ignore[misc]
    async def on_first_start(self) -> None:
        """Faust would make folders here, of which a table in memory needs none."""


def make_app(clients: Clients, partitions: int) -> Any:
    app = _App(
        clients.name("accounting"),
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{server}" for server in clients.servers],
        broker_client_id="klamm-accounting",
        broker_credentials=_credentials(clients.security),
        broker_session_timeout=6,
        broker_heartbeat_interval=2,
        broker_rebalance_timeout=10,
        broker_request_timeout=30,
        producer_request_timeout=30,
        producer_max_request_size=MAX_RECORD_BYTES,
        key_serializer="raw",
        value_serializer="raw",
        store="memory://",
        table_standby_replicas=0,
        topic_partitions=partitions,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    app.transport.Consumer = RebalanceSafeConsumer
    hours = app.Table(
        "hours",
        key_type=bytes,
        value_type=bytes,
        changelog_topic=app.topic(clients.name(USAGE_BY_HOUR.name), acks=False, allow_empty=True),
    )

    async def account(readings: Any) -> None:
        async for value in readings:
            try:
                keep(hours, decode(HourlyUsage, value))
            except ValueError as error:
                log.warning("skipped a record of usage", cause=str(error))

    app.agent(app.topic(clients.name(USAGE.name)))(account)
    return app


def _credentials(security: dict[str, Any]) -> Any:
    context = security.get("ssl_context")
    if provider := security.get("sasl_oauth_token_provider"):
        return faust.OAuthCredentials(oauth_cb=provider, ssl_context=context)
    if "sasl_mechanism" in security:
        return faust.SASLCredentials(
            username=security["sasl_plain_username"],
            password=security["sasl_plain_password"],
            mechanism=security["sasl_mechanism"],
            ssl_context=context,
        )
    return context and faust.SSLCredentials(context)
