"""Reads the batches that the broker takes from any producer, and aiokafka cannot cope with.

On a header's name that is not UTF-8 it raises at every fetch, which would stop the partition for
good. It also unpacks all that a fetch holds, however large that turns out to be.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.record.default_records import _DefaultRecordBatchPy, _DefaultRecordPy
from aiokafka.record.memory_records import MemoryRecords

from klamm.runtime.kafka.unpacking import unpacked_size
from klamm.runtime.unread import UNREAD

_LENGTH = slice(8, 12)
_MAGIC = 16
_PRESENT_FORMAT = 2
_FETCH_BYTES = 8 * 1024 * 1024
"""Once a fetch has unpacked to so much, its other batches are left for the next."""


class LenientRecords:
    """Stands in for `MemoryRecords`, and keeps each batch's bytes for a second reading."""

    def __init__(self, data: bytes) -> None:
        self._records = MemoryRecords(data)
        self._rest = memoryview(data)
        self._unpacked_bytes = 0
        self.size_in_bytes = self._records.size_in_bytes

    def has_next(self) -> bool:
        return self._unpacked_bytes < _FETCH_BYTES and bool(self._records.has_next())

    def next_batch(self) -> "_Batch":
        size = _LENGTH.stop + int.from_bytes(self._rest[_LENGTH])
        data, self._rest = self._rest[:size], self._rest[size:]
        batch = self._records.next_batch()
        # The older formats have no such field, and no broker has taken them since Kafka 4.0.
        if data[_MAGIC] < _PRESENT_FORMAT or not batch.compression_type:
            return _Batch(batch, data)
        unpacked_bytes = unpacked_size(batch.compression_type, data)
        if unpacked_bytes is None:
            self._unpacked_bytes = _FETCH_BYTES
            return _UnreadBatch(batch, data)
        self._unpacked_bytes += unpacked_bytes
        return _Batch(batch, data)


class _Batch:
    def __init__(self, batch: Any, data: memoryview) -> None:
        self._batch = batch
        self._data = data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self._batch
        except UnicodeDecodeError:
            # The consumer skips the offsets that it has had.
            yield from _SlowBatch(self._data)


class _UnreadBatch(_Batch):
    def __iter__(self) -> Iterator[Any]:
        for offset in range(self.base_offset, self.next_offset):
            yield _DefaultRecordPy(
                offset, self.max_timestamp, self.timestamp_type, None, UNREAD, []
            )


class _ForgivingBytes(bytearray):
    def __getitem__(self, where: Any) -> Any:
        found = super().__getitem__(where)
        return _ForgivingBytes(found) if isinstance(where, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _SlowBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _buffer: bytearray

    def _maybe_uncompress(self) -> None:
        super()._maybe_uncompress()
        if not isinstance(self._buffer, _ForgivingBytes):
            self._buffer = _ForgivingBytes(self._buffer)
