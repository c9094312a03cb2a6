"""Hands a consumer's records out in portions that one transaction can deal with.

One compressed batch may hold far more, and a transaction that is too large for its deadline would
fail again after every restore.
"""

from collections.abc import Sequence
from typing import Any

from aiokafka import TopicPartition

from klamm.runtime.core import Record

_MOST_RECORDS = 20_000
_MOST_BYTES = 4 * 1024 * 1024


class Portions:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._left: dict[TopicPartition, Sequence[Record]] = {}

    async def take(self, timeout_ms: int) -> dict[TopicPartition, Sequence[Record]]:
        fetched = self._left or await self._consumer.getmany(
            timeout_ms=timeout_ms, max_records=_MOST_RECORDS
        )
        portion, self._left = {}, {}
        for tp, records in fetched.items():
            count = _how_many(records)
            portion[tp] = records[:count]
            if count < len(records):
                self._left[tp] = records[count:]
        return portion

    async def position(self, tp: TopicPartition) -> int:
        """The offset of the first record that has not been handed out."""
        if tp in self._left:
            return self._left[tp][0].offset
        return int(await self._consumer.position(tp))


def _how_many(records: Sequence[Record]) -> int:
    size = 0
    for count, record in enumerate(records, start=1):
        size += len(record.value or b"") + len(record.key or b"")
        if size >= _MOST_BYTES:
            return count
    return len(records)
