"""Reads `dead-letters` backwards, a page at a time."""

import asyncio
import heapq
from itertools import islice
from typing import NamedTuple

from aiokafka import TopicPartition

from klamm.gateway.cursors import format_cursor, parse_cursor
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import OffsetRange, offset_ranges, read_range
from klamm_schemas.codec import decode
from klamm_schemas.events import DeadLetter, DeadLetterPage
from klamm_schemas.private.records import Layout
from klamm_schemas.topics import DEAD_LETTERS


class _Found(NamedTuple):
    letter: DeadLetter
    partition: int
    offset: int


async def dead_letters(
    clients: Clients, layout: Layout, before: str | None, limit: int
) -> DeadLetterPage:
    topic_partitions = [
        clients.topic_partition(DEAD_LETTERS.name, number) for number in range(layout.partitions)
    ]
    whole = list((await offset_ranges(clients, topic_partitions)).values())
    ends = [offsets.end for offsets in whole]
    if before is not None:
        ends = list(map(min, ends, parse_cursor(layout, before)))
    tails = await asyncio.gather(
        *(
            _tail(clients, tp, OffsetRange(offsets.start, end), limit + 1)
            for tp, offsets, end in zip(topic_partitions, whole, ends, strict=True)
        )
    )
    merged = heapq.merge(*tails, key=lambda found: found.letter.time, reverse=True)
    page = list(islice(merged, limit))
    for found in page:
        ends[found.partition] = found.offset
    # Services commit side by side, so a partition's order is only nearly that of time.
    letters = sorted((found.letter for found in page), key=lambda each: each.time, reverse=True)
    return DeadLetterPage(
        dead_letters=letters,
        next=format_cursor(layout, ends) if next(merged, None) else None,
    )


async def _tail(
    clients: Clients, tp: TopicPartition, left: OffsetRange, count: int
) -> list[_Found]:
    """Returns the last records, newest first. It may read twice, since some offsets are markers."""
    tail: list[_Found] = []
    while len(tail) < count and left.start < left.end:
        part = OffsetRange(max(left.start, left.end - 2 * count), left.end)
        found = [
            _Found(decode(DeadLetter, record.value or b""), tp.partition, record.offset)
            async for records in read_range(clients, tp, part)
            for record in records
            if record.offset < part.end
        ]
        tail += reversed(found)
        left = OffsetRange(left.start, part.start)
    return tail[:count]
