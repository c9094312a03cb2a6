"""Reading a partition up to its present end."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from klamm.runtime.core import Record
from klamm.runtime.kafka.clients import DEADLINE_S, Clients

_STALLED_S = 3 * DEADLINE_S


class Extent(NamedTuple):
    start: int
    end: int


async def extents(clients: Clients, places: list[TopicPartition]) -> dict[TopicPartition, Extent]:
    """The ends include open transactions: a committed record may lie behind one."""
    async with (
        # A new consumer always fails once, for want of metadata.
        clients.consumer(isolation_level="read_uncommitted", retry_backoff_ms=20) as consumer,
        asyncio.timeout(DEADLINE_S),
    ):
        starts = await consumer.beginning_offsets(places)
        ends = await consumer.end_offsets(places)
    return {place: Extent(starts[place], ends[place]) for place in places}


def follow(consumer: Any, positions: dict[TopicPartition, int]) -> None:
    consumer.assign(list(positions))
    for place, offset in positions.items():
        consumer.seek(place, offset)


async def read_extent(
    clients: Clients, place: TopicPartition, extent: Extent
) -> AsyncIterator[list[Record]]:
    """Only the position tells when it is done: markers and compaction leave gaps in offsets."""
    if extent.start >= extent.end:
        return
    async with clients.consumer(max_partition_fetch_bytes=4 * 1024 * 1024) as consumer:
        follow(consumer, {place: extent.start})
        position, moved_at = extent.start, time.monotonic()
        while position < extent.end:
            yield (await consumer.getmany(timeout_ms=50)).get(place, [])
            if (reached := await consumer.position(place)) > position:
                position, moved_at = reached, time.monotonic()
            elif time.monotonic() - moved_at > _STALLED_S:
                raise TimeoutError


async def read_state(clients: Clients, place: TopicPartition) -> dict[str, bytes]:
    """The latest value of each key of a compacted partition."""
    state: dict[str, bytes] = {}
    extent = (await extents(clients, [place]))[place]
    async for records in read_extent(clients, place, extent):
        for record in records:
            key = (record.key or b"").decode()
            if record.value is None:
                state.pop(key, None)
            else:
                state[key] = record.value
    return state
