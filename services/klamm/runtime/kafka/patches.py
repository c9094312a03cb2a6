"""Where Klamm reaches into aiokafka."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.consumer import fetcher
from aiokafka.errors import KafkaError
from aiokafka.producer import sender
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from klamm.runtime.kafka.lenient import LenientRecords


def apply() -> None:
    # A transaction that follows another at once finds the broker still writing its markers.
    # They take about a millisecond, and the stock wait of 20 ms would be most of a hop.
    sender.BACKOFF_OVERRIDE = 0.002
    fetcher.MemoryRecords = LenientRecords
    fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker
    logging.getLogger("asyncio").addFilter(_is_worth_logging)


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
    """Close without flushing. `stop()` waits for as long as the broker is down."""
    producer._closed = True
    task = producer._sender.sender_task
    # The first cancellation only makes it wait for its own tasks.
    while task is not None and not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.01)
    await producer.client.close()
