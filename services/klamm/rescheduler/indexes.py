"""Where each index of a job stands.

    not reached ─▶ live ─▶ succeeded, or failed for good
                   │ ▲
                   ▼ │
         backing off ─▶ ready        (a lost or stopped attempt goes straight to ready)

Memory and records follow the indexes in flight, plus two bits for each that is done.
"""

import heapq

from klamm.runtime.core import Batch
from klamm_schemas.private.messages import Span
from klamm_schemas.private.progress import (
    CHUNK_SIZE,
    Chunk,
    IndexRecord,
    JobRecord,
    Phase,
    StoredJob,
)


class Indexes:
    __slots__ = ("_bits", "_due", "_job", "_ready", "_records", "_stopping", "live")

    def __init__(self, job: JobRecord) -> None:
        self._job = job
        self.live: dict[int, int] = {}
        """The number of each attempt that was asked for and has not ended, by index."""
        self._stopping: set[int] = set()
        self._ready: list[int] = []
        self._due: list[tuple[int, int]] = []
        self._records: dict[int, IndexRecord] = {}
        self._bits: dict[int, list[int]] = {}

    @classmethod
    def restore(cls, stored: StoredJob) -> "Indexes":
        indexes = cls(stored.record)
        indexes.live = dict(stored.live_attempts())
        indexes._records = stored.indexes
        for number, chunk in stored.chunks.items():
            indexes._bits[number] = [int(chunk.succeeded, 16), int(chunk.failed, 16)]
        for index, record in stored.indexes.items():
            if record.phase == "stopping":
                indexes._stopping.add(index)
            elif record.phase == "ready":
                heapq.heappush(indexes._ready, index)
            elif record.phase == "backing_off":
                heapq.heappush(indexes._due, (record.due_at_ms, index))
        return indexes

    @property
    def backing_off(self) -> int:
        return len(self._due)

    @property
    def next_due(self) -> tuple[int, int] | None:
        """The time and the index of the earliest follow-up."""
        return self._due[0] if self._due else None

    def history(self, index: int) -> IndexRecord:
        """The record of an index, for changing before its next move stores it."""
        if index not in self._records:
            self._records[index] = IndexRecord()
        return self._records[index]

    def start(self, count: int, batch: Batch) -> list[Span]:
        """Make the lowest `count` indexes that can run live."""
        spans: list[Span] = []
        while count and self._ready:
            index = heapq.heappop(self._ready)
            number = self.live[index] = self._records[index].number
            self._move(index, "live", batch)
            if spans and spans[-1][1:] == (index - 1, number):
                spans[-1] = (spans[-1][0], index, number)
            else:
                spans.append((index, index, number))
            count -= 1
        if count:
            first = self._job.next_index
            self._job.next_index += count
            self.live.update(dict.fromkeys(range(first, first + count), 1))
            spans.append((first, first + count - 1, 1))
        return spans

    def stop_beyond(self, keep: int, batch: Batch) -> list[int]:
        """Mark the highest live indexes as stopping, until only `keep` are not."""
        if len(self.live) - len(self._stopping) <= keep:
            return []
        surplus = sorted(self.live.keys() - self._stopping)[keep:]
        self._stopping.update(surplus)
        for index in surplus:
            self._move(index, "stopping", batch)
        return surplus

    def requeue(self, index: int, batch: Batch, *, spent: bool) -> None:
        """`spent` says whether the attempt had a lease, so that its number is used up."""
        self.history(index).number = self._leave(index) + spent
        heapq.heappush(self._ready, index)
        self._move(index, "ready", batch)

    def back_off(self, index: int, follow_up_id: str, due_at_ms: int, batch: Batch) -> None:
        record = self.history(index)
        record.number = self._leave(index) + 1
        record.follow_up_id, record.due_at_ms = follow_up_id, due_at_ms
        heapq.heappush(self._due, (due_at_ms, index))
        self._move(index, "backing_off", batch)

    def fire_follow_ups(self, until_ms: int | None, batch: Batch) -> None:
        """Those due by then; all of them if no time is given."""
        while self._due and (until_ms is None or self._due[0][0] <= until_ms):
            _, index = heapq.heappop(self._due)
            self._records[index].follow_up_id = None
            heapq.heappush(self._ready, index)
            self._move(index, "ready", batch)

    def settle(self, index: int, batch: Batch, *, succeeded: bool) -> None:
        self._leave(index)
        if self._records.pop(index, None):
            batch.delete(self._key(index))
        number, bit = divmod(index, CHUNK_SIZE)
        self._bits.setdefault(number, [0, 0])[0 if succeeded else 1] |= 1 << bit
        succeeded_bits, failed_bits = self._bits[number]
        chunk = Chunk(succeeded=f"{succeeded_bits:x}", failed=f"{failed_bits:x}")
        batch.put(f"{self._job.uid}/chunk/{number}", chunk)

    def close(self, batch: Batch) -> None:
        """The job is over, so only the chunks are still of use."""
        for index in self._records:
            batch.delete(self._key(index))

    def _leave(self, index: int) -> int:
        self._stopping.discard(index)
        return self.live.pop(index)

    def _move(self, index: int, phase: Phase, batch: Batch) -> None:
        record = self.history(index)
        record.phase = phase
        batch.put(self._key(index), record)

    def _key(self, index: int) -> str:
        return f"{self._job.uid}/index/{index}"
