"""Lets a step that tells nobody anything share the transaction of the next.

Such a step only changes its own records, as when a job joins a queue or is forgotten. After a crash
it is simply taken again, since its position was not stored either.
"""

from klamm.runtime.core import Batch

_LONGEST_MS = 100
"""The view is made of those records."""
_MOST_RECORDS = 500


class Deferral:
    def __init__(self) -> None:
        self._records: dict[str, object | None] = {}
        self._since_ms = 0
        self._is_awaited = False

    @property
    def due_ms(self) -> int | None:
        return self._since_ms + _LONGEST_MS if self._records else None

    def defers(self, batch: Batch) -> bool:
        """If not, the batch now also has the records of all that were deferred."""
        if not self._records:
            self._since_ms = batch.now_ms
        else:
            earlier = {key: value for key, value in self._records.items() if key not in batch.state}
            batch.state = earlier | batch.state
            batch.is_awaited |= self._is_awaited
        is_silent = not (batch.sent or batch.published)
        has_time = 0 <= batch.now_ms - self._since_ms < _LONGEST_MS
        may_wait = is_silent and has_time and len(batch.state) < _MOST_RECORDS
        self._records, self._is_awaited = batch.state if may_wait else {}, batch.is_awaited
        return bool(self._records)
