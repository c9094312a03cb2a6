"""Every place where Klamm depends on aiokafka's internals."""

import asyncio
import logging
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, client, conn
from aiokafka.conn import OAuthAuthenticator, create_conn
from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaConnectionError, KafkaError, SaslAuthenticationFailed
from aiokafka.protocol.produce import ProduceRequest_v7
from aiokafka.protocol.types import Int16, Int32, String
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from klamm.runtime.kafka.lenient import LenientRecords

BARE_RECORDS = object()
"""As a consumer's `value_deserializer`, it yields records that do not name their partition."""

_READER_BYTES = 8 * 1024 * 1024
"""With the stock 64 KiB, a connection stops and starts its reading many times for each fetch."""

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
    fetcher.MemoryRecords = LenientRecords
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    fetcher.PartitionRecords = _partition_records
    ProduceRequest_v7.encode = _encode_produce_request
    conn.READER_LIMIT = _READER_BYTES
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


def _encode_produce_request(self: Any) -> bytes:
    """The stock method copies the records again at each of six levels of nesting."""
    text, number = String().encode, Int32.encode
    parts = [text(self.transactional_id), Int16.encode(self.required_acks), number(self.timeout)]
    parts.append(number(len(self.topics)))
    for topic, partitions in self.topics:
        parts += text(topic), number(len(partitions))
        for partition, batch in partitions:
            parts += number(partition), number(len(batch)), batch
    return b"".join(parts)


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """Compaction can leave a control batch with no record, on which the stock method raises."""
    record = next(iter(batch), None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


class _BareRecords(PartitionRecords):  # type: ignore[misc]
    """Hands out the parser's own records. Copying each costs several times what parsing it does."""

    def __iter__(self) -> Iterator[Any]:
        return self._records_iterator  # type: ignore[no-any-return]

    def _consumer_record(self, tp: object, record: Any) -> Any:
        return record


def _partition_records(*arguments: Any) -> Any:
    """Other consumers in the process, such as Faust's, get what they expect."""
    is_bare = any(argument is BARE_RECORDS for argument in arguments)
    return (_BareRecords if is_bare else PartitionRecords)(*arguments)


def fetch_partitions_together(consumer: AIOKafkaConsumer) -> None:
    """When one partition's records wait 100 ms to be taken, aiokafka starts a long poll for the
    others alone. The busy partition would then stall until that poll returns."""
    consumer._fetcher._prefetch_backoff = 3600


async def abandon(producer: AIOKafkaProducer) -> None:
    """Closes a producer without flushing, since `stop()` waits as long as the broker is down."""
    producer._closed = True
    task = producer._sender.sender_task
    # The first cancellation only makes it wait for its own tasks.
    while task is not None and not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.01)
    await producer.client.close()
