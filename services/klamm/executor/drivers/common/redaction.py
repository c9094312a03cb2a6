"""Masks the values of secrets in a stream, even when a value is split between two reads."""

import re
from collections.abc import Collection, Iterable

MASK = b"[secret]"


class Redactor:
    def __init__(self, values: Iterable[str]) -> None:
        # The longest first, or one that begins with another would be half shown.
        self._values = sorted({value.encode() for value in values if value}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._values)) or b"(?!)")
        self._held = b""

    def add(self, data: bytes, *, final: bool = False) -> bytes:
        """Returns what is safe to show. An end that may be the start of a value is held back."""
        data, shown, done = self._held + data, [], 0
        sure = len(data) if final else self._partial_match_from(data)
        for match in self._pattern.finditer(data):
            if match.start() >= sure:
                break
            shown += [data[done : match.start()], MASK]
            done = match.end()
        self._held = data[max(sure, done) :]
        return b"".join([*shown, data[done:sure]])

    def _partial_match_from(self, data: bytes) -> int:
        earliest = len(data)
        for value in self._values:
            at = data.find(value[:1], max(0, len(data) - len(value) + 1))
            while 0 <= at < earliest and not value.startswith(data[at:]):
                at = data.find(value[:1], at + 1)
            if 0 <= at < earliest:
                earliest = at
        return earliest


def redacted(data: bytes, secrets: Collection[str]) -> bytes:
    return Redactor(secrets).add(data, final=True) if secrets else data
