"""Reading a partition up to its present end."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from klamm.runtime.core import Record
from klamm.runtime.kafka.clients import DEADLINE_S, Clients

_STALLED_S = 3 * DEADLINE_S


class OffsetRange(NamedTuple):
    start: int
    end: int


async def offset_ranges(
    clients: Clients, topic_partitions: list[TopicPartition]
) -> dict[TopicPartition, OffsetRange]:
    """Returns where each partition starts and ends.

    The end lies beyond any open transaction, since committed records may follow one.
    """
    async with (
        # A new consumer always fails once, for want of metadata.
        clients.consumer(isolation_level="read_uncommitted", retry_backoff_ms=20) as consumer,
        asyncio.timeout(DEADLINE_S),
    ):
        starts = await consumer.beginning_offsets(topic_partitions)
        ends = await consumer.end_offsets(topic_partitions)
    return {tp: OffsetRange(starts[tp], ends[tp]) for tp in topic_partitions}


def follow(consumer: Any, positions: dict[TopicPartition, int]) -> None:
    consumer.assign(list(positions))
    for tp, offset in positions.items():
        consumer.seek(tp, offset)


async def read_range(
    clients: Clients, tp: TopicPartition, offsets: OffsetRange, *, to_stable_end: bool = False
) -> AsyncIterator[list[Record]]:
    """Yields batches of records up to the end of a range.

    It goes by the consumer's position, since markers and compaction leave gaps in the offsets.
    With `to_stable_end` it also yields what has been committed beyond the range meanwhile.
    """
    if offsets.start >= offsets.end:
        return
    async with clients.consumer(max_partition_fetch_bytes=1024 * 1024) as consumer:
        follow(consumer, {tp: offsets.start})
        position, moved_at = offsets.start, time.monotonic()
        end = offsets.end
        while position < end:
            yield (await consumer.getmany(timeout_ms=50)).get(tp, [])
            if (reached := await consumer.position(tp)) > position:
                position, moved_at = reached, time.monotonic()
            elif time.monotonic() - moved_at > _STALLED_S:
                raise TimeoutError
            if to_stable_end:
                end = max(end, consumer.last_stable_offset(tp) or 0)


async def read_state(
    clients: Clients, tp: TopicPartition, is_wanted: Callable[[str], bool] = lambda key: True
) -> dict[str, bytes]:
    """The latest value of each wanted key of a compacted partition."""
    state: dict[str, bytes] = {}
    offsets = (await offset_ranges(clients, [tp]))[tp]
    # The range may end in the middle of the transaction of a `klamm restore`.
    async for records in read_range(clients, tp, offsets, to_stable_end=True):
        for record in records:
            key = (record.key or b"").decode()
            if not is_wanted(key):
                continue
            if (value := record.value) is None:
                state.pop(key, None)
            else:
                state[key] = value
    return state
