"""Reads a batch in which a header's name is not UTF-8.

The broker takes such a record from any producer, and aiokafka raises on it at every fetch, which
would stop the partition for good.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords

_LENGTH = slice(8, 12)


class LenientRecords:
    """Stands in for `MemoryRecords`, and keeps each batch's bytes for a second reading."""

    def __init__(self, data: bytes) -> None:
        self._records = MemoryRecords(data)
        self._rest = memoryview(data)
        self.has_next = self._records.has_next
        self.size_in_bytes = self._records.size_in_bytes

    def next_batch(self) -> "_Batch":
        size = _LENGTH.stop + int.from_bytes(self._rest[_LENGTH])
        data, self._rest = self._rest[:size], self._rest[size:]
        return _Batch(self._records.next_batch(), data)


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
