"""Tells whether Kafka still holds what the view was made of.

A Kafka that was restored from a backup gives the same offsets to other records. Those are younger
than the ones that were read there before, which shows even where compaction has left gaps.
"""

import asyncio
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from klamm.runtime.kafka.clients import DEADLINE_S, Clients

_SKEW_MS = 1000
"""How far two brokers' clocks may differ before a new leader causes a needless rebuild."""


class _Mark(NamedTuple):
    offset: int
    """Of the last record that was read."""
    at_ms: int
    """The highest timestamp up to there."""


class Marks:
    def __init__(
        self, topic_partitions: Mapping[str, TopicPartition], saved: Mapping[bytes, bytes]
    ) -> None:
        self._topic_partitions = topic_partitions
        self._marks: dict[str, _Mark] = {}
        for topic in topic_partitions:
            values = [saved.get(name.encode()) for name in _field_names(topic)]
            if all(values):
                self._marks[topic] = _Mark(*(int(value or 0) for value in values))

    @property
    def fields(self) -> dict[str, int]:
        """For the cursor."""
        return {
            name: value
            for topic, mark in self._marks.items()
            for name, value in zip(_field_names(topic), mark, strict=True)
        }

    def note(self, topic: str, records: Sequence[Any]) -> None:
        if not records:
            return
        at_ms = max(map(attrgetter("timestamp"), records))
        if topic in self._marks:
            at_ms = max(at_ms, self._marks[topic].at_ms)
        self._marks[topic] = _Mark(records[-1].offset, at_ms)

    async def are_overwritten(self, clients: Clients) -> bool:
        marks = {self._topic_partitions[topic]: mark for topic, mark in self._marks.items()}
        if not marks:
            return False
        async with (
            clients.consumer(isolation_level="read_uncommitted", retry_backoff_ms=20) as consumer,
            asyncio.timeout(DEADLINE_S),
        ):
            younger = await consumer.offsets_for_times(
                {tp: mark.at_ms + _SKEW_MS for tp, mark in marks.items()}
            )
        return any(first and first.offset <= marks[tp].offset for tp, first in younger.items())


def _field_names(topic: str) -> tuple[str, str]:
    return f"{topic}:mark", f"{topic}:mark_at_ms"
