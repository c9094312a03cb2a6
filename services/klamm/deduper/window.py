"""How many commands a partition may have on their way to the rescheduler. Each counts by weight.

A mark follows them, and comes back once they are taken. The window is small after a flood has been
read, since other queues' commands may be right behind it, and doubles with each mark. It stays
small while another queue is in use, whose commands wait behind the window at each hop.
"""

from klamm.runtime.core import DEDUPER, RESCHEDULER, Batch, PartitionId
from klamm_schemas.private.extras import Shared
from klamm_schemas.private.messages import Mark

LARGEST = 512
_SMALLEST = 96
"""Transactions so small cost more for each job."""
_BETWEEN_MARKS = 32
_SHARED_MS = 10_000
_TELL_EVERY_MS = 1000
_LONGEST_REST_MS = 200
_PATIENCE_MS = 10_000
"""After which a window counts as taken, or one lost mark would hold the backlog for ever."""


class Window:
    def __init__(self, partition: PartitionId) -> None:
        self._partition = partition
        self._size = LARGEST
        # Counts of commands: passed on, followed by a mark, and known to have been taken.
        self._passed = 0
        self._marked = 0
        self._taken = 0
        self._marked_at_ms = 0
        self._taken_at_ms = 0
        self._unread = 0
        self._is_shared = False
        self._shared_until_ms = 0
        self._told_at_ms = 0
        self._rests_until_ms = 0

    @property
    def opens_at_ms(self) -> int | None:
        """None if a mark that comes back causes the next step, or the rest of a flood does."""
        is_free = self._taken == self._marked and self._unread <= LARGEST
        return self._rests_until_ms if is_free else None

    def room(self, read: int, unread: int, now_ms: int, *, has_backlog: bool) -> int:
        """Call this once in each step, with the counts of commands that it has and has not read."""
        if self._taken == self._marked or abs(now_ms - self._taken_at_ms) > _PATIENCE_MS:
            self._taken, self._taken_at_ms = self._marked, now_ms
        self._unread = unread
        self._is_shared = has_backlog and now_ms < self._shared_until_ms
        if not (self._is_shared and 0 < self._rests_until_ms - now_ms <= _LONGEST_REST_MS):
            self._rests_until_ms = 0
        # A flood is read to its end first, since another queue's command may stand behind it.
        is_reading_flood = read + unread > LARGEST
        if is_reading_flood or self._is_shared:
            self._size = _SMALLEST
        if is_reading_flood or self._rests_until_ms:
            return 0
        return (self._size if has_backlog else LARGEST) - (self._passed - self._taken)

    def note_passed(self, weight: int, batch: Batch) -> None:
        self._passed += weight
        if self._passed - self._marked >= _BETWEEN_MARKS:
            self._marked, self._marked_at_ms = self._passed, batch.now_ms
            number = self._partition.number
            batch.send(RESCHEDULER, number, Mark(number, self._passed, self._is_shared))

    def on_mark(self, mark: Mark, now_ms: int) -> None:
        # One from before a restore may count higher.
        self._taken, self._taken_at_ms = min(mark.passed, self._passed), now_ms
        self._size = min(2 * self._size, LARGEST)
        if mark.is_awaited and mark.passed == self._marked:
            # As long again as that window took, so that the services are not busy all the time.
            self._rests_until_ms = now_ms + min(now_ms - self._marked_at_ms, _LONGEST_REST_MS)

    def note_other_queue(self, batch: Batch) -> None:
        """The other partitions are told, since their floods are in its way too."""
        self.on_shared(batch.now_ms)
        if abs(batch.now_ms - self._told_at_ms) >= _TELL_EVERY_MS:
            self._told_at_ms = batch.now_ms
            for number in range(self._partition.count):
                if number != self._partition.number:
                    batch.send(DEDUPER, number, Shared())

    def on_shared(self, now_ms: int) -> None:
        self._shared_until_ms = now_ms + _SHARED_MS
