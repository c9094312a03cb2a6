"""Every place where Klamm depends on aiokafka's internals."""

import asyncio
import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, client
from aiokafka.conn import OAuthAuthenticator, create_conn
from aiokafka.consumer import fetcher
from aiokafka.errors import KafkaConnectionError, KafkaError, SaslAuthenticationFailed
from aiokafka.producer import sender
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from klamm.runtime.kafka.lenient import LenientRecords

_stock_bootstrap = AIOKafkaClient.bootstrap
_stock_oauth_step = OAuthAuthenticator.step
_connect_error: ContextVar[Exception | None] = ContextVar("connect_error", default=None)
"""Why the current task last failed to connect to a broker."""

# With no handler at all, Python would print each of aiokafka's retries in a command's output.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


class BootstrapError(KafkaConnectionError):  # type: ignore[misc]
    """No broker could be reached. Unlike aiokafka's error, it says why: TLS or a password, say."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def apply() -> None:
    # A transaction that follows another at once finds the broker still writing its markers.
    # They take about a millisecond, and the stock wait of 20 ms would be most of a hop.
    sender.BACKOFF_OVERRIDE = 0.002
    fetcher.MemoryRecords = LenientRecords
    fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker
    client.create_conn = _create_conn
    AIOKafkaClient.bootstrap = _bootstrap
    OAuthAuthenticator.step = _oauth_step
    logging.getLogger("asyncio").addFilter(_is_worth_logging)


async def _create_conn(*arguments: Any, **options: Any) -> Any:
    try:
        return await create_conn(*arguments, **options)
    except Exception as error:
        _connect_error.set(error)
        raise


async def _bootstrap(self: AIOKafkaClient) -> None:
    """The stock method catches each broker's error, logs it and raises one without it."""
    _connect_error.set(None)
    try:
        await _stock_bootstrap(self)
    except KafkaConnectionError as error:
        cause = _connect_error.get() or error
        raise BootstrapError(str(cause) or "no answer in time") from cause


async def _oauth_step(self: OAuthAuthenticator, answer: bytes | None) -> Any:
    """A broker answers only a token that it refuses (RFC 7628). The stock method takes that for a
    success, and the connection then fails with no cause."""
    if answer:
        cause = answer.decode(errors="replace")
        raise SaslAuthenticationFailed(f"the broker refused the OAuth token: {cause}")
    return await _stock_oauth_step(self, answer)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A request that was given up fails again later, with nobody left to look at it."""
    return not (record.exc_info and isinstance(record.exc_info[1], KafkaError))


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """Compaction can leave a control batch with no record, on which the stock method raises."""
    record = next(iter(batch), None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


def fetch_partitions_together(consumer: AIOKafkaConsumer) -> None:
    """When one partition's records wait 100 ms to be taken, aiokafka starts a long poll for the
    others alone. The busy partition would then stall until that poll returns."""
    consumer._fetcher._prefetch_backoff = 3600


def on_unanswered_commit(producer: AIOKafkaProducer, callback: Callable[[], None]) -> None:
    """Call back when a commit request gets no answer. aiokafka just sends another."""
    send = producer.client.send

    async def watched(node_id: int, request: object, **options: Any) -> Any:
        try:
            return await send(node_id, request, **options)
        except KafkaError:
            if isinstance(request, EndTxnRequest):
                callback()
            raise

    producer.client.send = watched


async def abandon(producer: AIOKafkaProducer) -> None:
    """Closes a producer without flushing, since `stop()` waits as long as the broker is down."""
    producer._closed = True
    task = producer._sender.sender_task
    # The first cancellation only makes it wait for its own tasks.
    while task is not None and not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.01)
    await producer.client.close()
