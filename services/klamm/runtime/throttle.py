"""Gathers what has changed, so that the view hears of it at most once a second."""

from typing import Generic, TypeVar

T = TypeVar("T")

_INTERVAL_MS = 1000


class Throttle(Generic[T]):
    def __init__(self) -> None:
        self._changed: dict[T, None] = {}
        self._taken_at_ms = 0

    @property
    def due_ms(self) -> int | None:
        return self._taken_at_ms + _INTERVAL_MS if self._changed else None

    def add(self, *items: T) -> None:
        for item in items:
            self._changed[item] = None

    def take(self, now_ms: int) -> list[T]:
        if (due_ms := self.due_ms) is None or self._taken_at_ms <= now_ms < due_ms:
            return []
        changed, self._changed, self._taken_at_ms = self._changed, {}, now_ms
        return list(changed)
