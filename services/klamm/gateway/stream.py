"""Serves `events` as server-sent events. The id of each is the cursor just behind it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition
from fastapi import HTTPException
from fastapi.sse import format_sse_event
from msgspec import Struct

from klamm.errors import KlammError
from klamm.gateway.cursors import format_cursor, parse_cursor
from klamm.runtime.kafka.clients import BROKER_ERRORS, DEADLINE_S, Clients
from klamm.runtime.kafka.reading import OffsetRange, follow, offset_ranges
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private.records import Layout
from klamm_schemas.topics import EVENTS, partition_of

_MOST_STREAMS = 200
_HEARTBEAT_S = 10
_LIFETIME_S = 300
"""Then the caller must connect again, so a token that was deleted stops working here too."""
_FETCH_BYTES = 128 * 1024
_RECORDS_AT_ONCE = 100
"""A caller that stops reading ties up one fetch, and the messages of so many records."""


class _Head(Struct):
    type: str
    job_id: str | None = None
    queue: str | None = None
    labels: dict[str, str] = {}
    queues: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class EventFilter:
    jobs: list[str]
    queues: list[str]
    labels: dict[str, str]
    types: list[str]
    hidden_queues: Callable[[], Awaitable[frozenset[str]]]
    """It is asked again and again, since a queue may become private while the stream is open."""

    def passes(self, value: bytes, hidden: frozenset[str]) -> bool:
        try:
            event = decode(_Head, value)
        except FormatError:
            return False
        return (
            (not self.jobs or event.job_id in self.jobs)
            and (not self.queues or event.queue in self.queues)
            and self.labels.items() <= event.labels.items()
            and (not self.types or event.type in self.types)
            and not (hidden and _is_hidden(event, hidden))
        )


def _is_hidden(event: _Head, hidden: frozenset[str]) -> bool:
    if event.queue is None and event.type in ("rejected", "not_found"):
        # Nothing tells which queue the command was meant for.
        return True
    return event.queue in hidden or not hidden.isdisjoint(event.queues)


class EventStreams:
    def __init__(self, clients: Clients, layout: Layout) -> None:
        self._clients = clients
        self._layout = layout
        self._topic_partitions = [
            clients.topic_partition(EVENTS.name, n) for n in range(layout.partitions)
        ]
        self._open = 0

    async def open(
        self, wanted: EventFilter, after: str | None, since_ms: int | None, *, is_endless: bool
    ) -> AsyncIterator[bytes]:
        """Checks the request before the response begins, while an error can still set its
        status."""
        if self._open >= _MOST_STREAMS:
            raise KlammError(f"this gateway serves its limit of {_MOST_STREAMS} event streams")
        found = await offset_ranges(self._clients, self._topic_partitions)
        topic_partitions = self._topic_partitions
        if wanted.jobs:
            numbers = {partition_of(job, len(topic_partitions)) for job in wanted.jobs}
            topic_partitions = [topic_partitions[number] for number in sorted(numbers)]
        positions = {tp: offsets.end for tp, offsets in found.items()}
        if after is not None:
            positions = dict(
                zip(self._topic_partitions, parse_cursor(self._layout, after), strict=True)
            )
            if any(not found[p].start <= positions[p] <= found[p].end for p in topic_partitions):
                raise HTTPException(410, "the events behind that cursor have expired")
        elif since_ms is not None:
            positions |= await self._offsets_at(since_ms)
        return self._messages(wanted, positions, topic_partitions, None if is_endless else found)

    async def _offsets_at(self, at_ms: int) -> dict[TopicPartition, int]:
        # Read as committed, a first record in an open transaction would not be found.
        options = {"isolation_level": "read_uncommitted", "retry_backoff_ms": 20}
        async with self._clients.consumer(**options) as consumer:
            async with asyncio.timeout(DEADLINE_S):
                found = await consumer.offsets_for_times(
                    dict.fromkeys(self._topic_partitions, at_ms)
                )
        return {tp: first.offset for tp, first in found.items() if first}

    async def _messages(
        self,
        wanted: EventFilter,
        positions: dict[TopicPartition, int],
        topic_partitions: list[TopicPartition],
        until: dict[TopicPartition, OffsetRange] | None,
    ) -> AsyncIterator[bytes]:
        def message(data: bytes = b"{}", *, name: str | None = None) -> bytes:
            cursor = format_cursor(self._layout, positions.values())
            return format_sse_event(event=name, id=cursor, data_str=data.decode(errors="replace"))

        if self._open >= _MOST_STREAMS:
            # Others have begun since the check. The caller comes again, and is told.
            return
        self._open += 1
        began_at = sent_at = time.monotonic()
        try:
            # On a broker's error the stream just ends, and the caller resumes it.
            with suppress(*BROKER_ERRORS):
                async with self._clients.consumer(fetch_max_bytes=_FETCH_BYTES) as consumer:
                    follow(consumer, {tp: positions[tp] for tp in topic_partitions})
                    yield message(name="cursor")
                    while time.monotonic() - began_at < _LIFETIME_S:
                        if until and all(positions[p] >= until[p].end for p in topic_partitions):
                            yield message(name="end")
                            return
                        messages = []
                        hidden = None
                        async for value in _poll(consumer, positions, 50 if until else 1000):
                            if hidden is None:
                                hidden = await wanted.hidden_queues()
                            if wanted.passes(value, hidden):
                                messages.append(message(value))
                        if messages or time.monotonic() - sent_at > _HEARTBEAT_S:
                            yield b"".join(messages) or message(name="cursor")
                            sent_at = time.monotonic()
        finally:
            self._open -= 1


async def _poll(
    consumer: Any, positions: dict[TopicPartition, int], timeout_ms: int
) -> AsyncIterator[bytes]:
    """Moves the positions past each value as it yields it."""
    fetched = await consumer.getmany(timeout_ms=timeout_ms, max_records=_RECORDS_AT_ONCE)
    for tp, records in fetched.items():
        for record in records:
            positions[tp] = record.offset + 1
            yield record.value or b""
    for tp in consumer.assignment():
        positions[tp] = await consumer.position(tp)
