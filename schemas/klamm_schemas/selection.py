"""Which of a job's indexes are to run, as a bitmap.

As text it is Kubernetes' notation, or else `z:` and the bitmap, deflated and in base64. That form
keeps half a million scattered indexes within one record.
"""

import base64
import binascii
import re
import zlib
from collections.abc import Iterable

from klamm_schemas.index_sets import Interval, format_index_set, intervals_of, parse_index_set

_PACKED = "z:"
_ANY_BIT = re.compile(b"[^\0]")
_MOST_BYTES_AS_RANGES = 128


class Selection:
    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.size = bits.bit_count()
        # Bytes too, since shifting a long integer copies it.
        self._bytes = bits.to_bytes((bits.bit_length() + 7) // 8, "little")

    @classmethod
    def of(cls, intervals: Iterable[Interval], completions: int) -> "Selection":
        bitmap = bytearray()
        for first, last in intervals:
            if last >= completions:
                raise ValueError(f"the job has only {completions} indexes")
            start, stop = first // 8, last // 8 + 1
            bitmap.extend(bytes(max(0, stop - len(bitmap))))
            ones = ((1 << (last - first + 1)) - 1) << first % 8
            merged = int.from_bytes(bitmap[start:stop], "little") | ones
            bitmap[start:stop] = merged.to_bytes(stop - start, "little")
        return cls(int.from_bytes(bitmap, "little"))

    @classmethod
    def parse(cls, text: str, completions: int) -> "Selection":
        if not text.startswith(_PACKED):
            return cls.of(parse_index_set(text), completions)
        try:
            packed = base64.b64decode(text.removeprefix(_PACKED), validate=True)
            bitmap = zlib.decompressobj().decompress(packed, completions // 8 + 2)
        except (binascii.Error, zlib.error):
            raise ValueError("is not a packed set of indexes") from None
        selection = cls(int.from_bytes(bitmap, "little"))
        if selection.bits.bit_length() > completions or not selection.size:
            raise ValueError(f"must name some of the job's {completions} indexes, and no others")
        return selection

    def __str__(self) -> str:
        if len(self._bytes) <= _MOST_BYTES_AS_RANGES:
            return format_index_set(intervals_of(self.bits))
        return _PACKED + base64.b64encode(zlib.compress(self._bytes)).decode()

    def window(self, first: int, length: int) -> int:
        """The bits from `first` on. Both numbers are multiples of 8."""
        return int.from_bytes(self._bytes[first // 8 : (first + length) // 8], "little")

    def next_from(self, index: int) -> int:
        """The lowest selected index that is not below this one. There must be one."""
        position, bit = divmod(index, 8)
        if rest := self._bytes[position] >> bit:
            return index + (rest & -rest).bit_length() - 1
        found = _ANY_BIT.search(self._bytes, position + 1)
        return self.next_from(8 * (found.start() if found else len(self._bytes)))
