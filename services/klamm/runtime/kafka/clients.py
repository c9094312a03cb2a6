"""Makes aiokafka clients, with the settings that Klamm needs and deadlines on starting and
stopping them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from klamm.runtime.kafka import patches
from klamm.runtime.kafka.security import security_options
from klamm.service.settings import ServiceSettings

BROKER_ERRORS = (KafkaError, OSError, TimeoutError)
"""The errors that may go away if the call is tried again."""

DEADLINE_S = 10
IDLE_POLL_MS = 2000
"""A record ends a poll at once, so this only sets what an idle service costs."""
MAX_RECORD_BYTES = 4 * 1024 * 1024
BATCH_BYTES = 512 * 1024
RETRY_AFTER_MS = 20
_STOP_DEADLINE_S = 2


class Clients:
    def __init__(self, settings: ServiceSettings, client_id: str) -> None:
        patches.apply()
        self.settings = settings
        self.servers = [server.strip() for server in settings.kafka.split(",")]
        self.security = security_options(settings)
        self._options: dict[str, Any] = {
            "bootstrap_servers": self.servers,
            "client_id": f"klamm-{client_id}",
            "request_timeout_ms": 30_000,
            **self.security,
        }

    def name(self, topic: str) -> str:
        return self.settings.topic_prefix + topic

    def topic_partition(self, topic: str, partition: int) -> TopicPartition:
        return TopicPartition(self.name(topic), partition)

    @asynccontextmanager
    async def producer(
        self, transactional_id: str | None = None, transaction_timeout_s: int = DEADLINE_S
    ) -> AsyncIterator[Any]:
        """What is still unsent when the block ends is dropped."""
        producer = AIOKafkaProducer(
            **self._options,
            enable_idempotence=True,
            transactional_id=transactional_id,
            # A dead writer's open transaction holds up every reader for this long.
            transaction_timeout_ms=transaction_timeout_s * 1000,
            max_batch_size=BATCH_BYTES,
            max_request_size=MAX_RECORD_BYTES,
            retry_backoff_ms=RETRY_AFTER_MS,
        )
        try:
            async with asyncio.timeout(3 * DEADLINE_S):
                await producer.start()
            yield producer
        finally:
            await patches.abandon(producer)

    @asynccontextmanager
    async def consumer(self, **options: Any) -> AsyncIterator[Any]:
        defaults = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "fetch_max_wait_ms": IDLE_POLL_MS,
            "consumer_timeout_ms": 5000,
            "max_partition_fetch_bytes": 512 * 1024,
            "value_deserializer": patches.BARE_RECORDS,
        }
        consumer = AIOKafkaConsumer(**self._options | defaults | options)
        try:
            async with asyncio.timeout(DEADLINE_S):
                await consumer.start()
            patches.fetch_partitions_together(consumer)
            yield consumer
        finally:
            await _within_deadline(consumer.stop())

    @asynccontextmanager
    async def connections(self) -> AsyncIterator[Any]:
        """To all brokers, for a caller that makes its own requests."""
        client = AIOKafkaClient(**self._options, retry_backoff_ms=RETRY_AFTER_MS)
        try:
            async with asyncio.timeout(DEADLINE_S):
                await client.bootstrap()
            yield client
        finally:
            await _within_deadline(client.close())

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[Any]:
        admin = AIOKafkaAdminClient(**self._options)
        try:
            async with asyncio.timeout(DEADLINE_S):
                await admin.start()
            yield admin
        finally:
            await _within_deadline(admin.close())


def cause_of(error: BaseException) -> str:
    """Describes an error for a log or a user."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, patches.BootstrapError):
        return f"cannot connect: {error.reason}"
    return f"{error} ({cause_of(error.__cause__)})" if error.__cause__ else str(error)


async def _within_deadline(stopping: Any) -> None:
    # In a task of its own, since aiokafka lets its tasks' cancellations escape from stop().
    task = asyncio.ensure_future(stopping)
    await asyncio.wait([task], timeout=_STOP_DEADLINE_S)
    if task.done():
        with suppress(asyncio.CancelledError, *BROKER_ERRORS):
            task.result()
