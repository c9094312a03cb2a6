"""When an executor reports how its attempts are doing.

Each report of samples has them all, so the more attempts there are, the rarer the reports.
"""

from collections.abc import Callable

from klamm_schemas.codec import encode
from klamm_schemas.private.leases import AttemptId, AttemptSample

MOST_SAMPLE_BYTES = 512 * 1024
_SLACK_MS = 100
"""Without it, samples that come once a second would often just miss their turn."""


class Samples:
    def __init__(self, now_ms: Callable[[], int]) -> None:
        self._now_ms = now_ms
        self._latest: dict[AttemptId, AttemptSample] = {}
        self._sent_at_ms: int | None = None
        self._has_changed = False
        self._is_urgent = False
        """Whether an attempt is new or has made progress."""
        self.are_shown = False
        """Whether the cluster may have samples of this executor."""

    def put(self, sample: AttemptSample) -> None:
        before = self._latest.get(sample.attempt)
        self._latest[sample.attempt] = sample
        self._has_changed = True
        self._is_urgent |= before is None or before.progress != sample.progress

    def drop(self, attempt: AttemptId) -> None:
        if self._latest.pop(attempt, None):
            self._has_changed = True

    @property
    def are_due(self) -> bool:
        if not (self._has_changed and self._latest):
            return False
        if self._sent_at_ms is None:
            return True
        count = len(self._latest)
        interval_ms = max(1000, 50 * count) if self._is_urgent else max(5000, 100 * count)
        # The clock may have been set back.
        return abs(self._now_ms() - self._sent_at_ms) >= interval_ms - _SLACK_MS

    def take(self) -> list[AttemptSample] | None:
        """Returns what the next report carries. If not all fit, it has the oldest attempts."""
        if self.are_shown and not self._latest:
            self.are_shown = False
            return []
        if not self.are_due:
            return None
        self._sent_at_ms, self.are_shown = self._now_ms(), True
        self._has_changed = self._is_urgent = False
        taken, size = [], 0
        for sample in self._latest.values():
            size += len(encode(sample))
            if size > MOST_SAMPLE_BYTES:
                break
            taken.append(sample)
        return taken
