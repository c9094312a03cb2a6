"""How far in time a reader has caught up with a partition."""

from typing import Any

from aiokafka import TopicPartition

from klamm.runtime.core import Clock
from klamm.service.wall_clock import now_ms

_BREAK_MS = 5000
"""A fetch returns at least every two seconds, so a longer pause means that the reader was away."""


class ReadProgress:
    def __init__(self, consumer: Any, tp: TopicPartition) -> None:
        self._consumer = consumer
        self._tp = tp
        self._from_ms = self._until_ms = self._answered_at_ms = now_ms()

    @property
    def is_stalled(self) -> bool:
        return now_ms() - self._answered_at_ms > _BREAK_MS

    def clock(self, position: int) -> Clock:
        """Call this after each poll, with the position that the poll reached."""
        answered_at_ms = self._consumer.last_poll_timestamp(self._tp)
        unread = 0
        if answered_at_ms is not None:
            self._answered_at_ms = answered_at_ms
            # Not up to the end, since an open transaction may keep the rest unread for long.
            unread = max(0, (self._consumer.last_stable_offset(self._tp) or 0) - position)
            if position >= self._consumer.highwater(self._tp):
                if abs(answered_at_ms - self._until_ms) > _BREAK_MS:
                    self._from_ms = answered_at_ms
                self._until_ms = answered_at_ms
        return Clock(now_ms(), self._from_ms, self._until_ms, unread)
