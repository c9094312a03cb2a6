"""Where each index of a job stands.

    not reached ─▶ live ─▶ succeeded, or failed for good
                   │ ▲
                   ▼ │
         backing off ─▶ ready        (a lost or stopped attempt goes straight to ready)

Memory and records follow the indexes in flight, plus two bits for each that is done.
"""

import heapq
from bisect import bisect_left, insort

from klamm.runtime.core import Batch
from klamm_schemas.index_sets import intervals_of
from klamm_schemas.private.messages import Span
from klamm_schemas.private.progress import (
    CHUNK_SIZE,
    Chunk,
    IndexRecord,
    JobRecord,
    Phase,
    StoredJob,
    selection_of,
)
from klamm_schemas.private.spec import JobSpec


class Indexes:
    __slots__ = ("_bits", "_due", "_job", "_ready", "_records", "_selection", "_stopping", "live")

    def __init__(self, job: JobRecord, spec: JobSpec) -> None:
        self._job = job
        self._selection = selection_of(spec)
        self.live: dict[int, int] = {}
        """The number of each attempt that was asked for and has not ended, by index."""
        self._stopping: set[int] = set()
        self._ready: list[int] = []
        self._due: list[tuple[int, int]] = []
        """Sorted: the time and the index of each follow-up."""
        self._records: dict[int, IndexRecord] = {}
        self._bits: dict[int, list[int]] = {}

    @classmethod
    def restore(cls, stored: StoredJob) -> "Indexes":
        indexes = cls(stored.record, stored.spec)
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
                insort(indexes._due, (record.due_at_ms, index))
        return indexes

    @property
    def is_implied(self) -> bool:
        """Whether every index below `next_index` is on its first attempt, and that is all."""
        return not (self._records or self._bits or self._selection)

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

    def start(self, count: int, batch: Batch) -> tuple[list[Span], dict[int, str]]:
        """Make the lowest `count` indexes that can run live. Also returns the nodes to avoid."""
        spans: list[Span] = []
        avoid: dict[int, str] = {}
        for _ in range(count):
            if self._ready:
                index = heapq.heappop(self._ready)
                record = self._records[index]
                number = record.number
                avoid |= {index: record.node} if record.node else {}
                self._move(index, "live", batch)
            else:
                index, number = self._next_unreached(), 1
            self.live[index] = number
            if spans and spans[-1][1:] == (index - 1, number):
                spans[-1] = (spans[-1][0], index, number)
            else:
                spans.append((index, index, number))
        return spans, avoid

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
        insort(self._due, (due_at_ms, index))
        self._move(index, "backing_off", batch)

    def fire_follow_ups(self, now_ms: int, batch: Batch) -> None:
        while self._due and self._due[0][0] <= now_ms:
            _, index = self._due.pop(0)
            self._records[index].follow_up_id = None
            heapq.heappush(self._ready, index)
            self._move(index, "ready", batch)

    def hasten_follow_ups(self, now_ms: int, batch: Batch) -> None:
        """To now, or to when the attempt that one replaces is sure to be dead."""
        for _, index in list(self._due):
            self._reschedule(index, max(now_ms, self._records[index].fenced_until_ms), batch)

    def confirm_death(self, index: int, number: int, now_ms: int, batch: Batch) -> None:
        record = self._records.get(index)
        is_waiting = record and record.phase == "backing_off" and record.number == number + 1
        if record and is_waiting and record.fenced_until_ms == record.due_at_ms > now_ms:
            self._reschedule(index, now_ms, batch)

    def settle(self, index: int, batch: Batch, *, succeeded: bool) -> None:
        self._leave(index)
        if self._records.pop(index, None):
            batch.delete(self._key(index))
        number, bit = divmod(index, CHUNK_SIZE)
        self._bits.setdefault(number, [0, 0])[0 if succeeded else 1] |= 1 << bit
        succeeded_bits, failed_bits = self._bits[number]
        chunk = Chunk(succeeded=f"{succeeded_bits:x}", failed=f"{failed_bits:x}")
        batch.put(f"{self._job.uid}/chunk/{number}", chunk)

    def reopen(self, batch: Batch) -> None:
        """Make the indexes that have succeeded ready again, at the number of the others."""
        number = max(record.number for record in self._records.values())
        for chunk, (succeeded, _) in self._bits.items():
            for first, last in intervals_of(succeeded, chunk * CHUNK_SIZE):
                for index in range(first, last + 1):
                    self.history(index).number = number
                    heapq.heappush(self._ready, index)
                    self._move(index, "ready", batch)
            batch.put(f"{self._job.uid}/chunk/{chunk}", Chunk(succeeded="0", failed="0"))
        self._bits.clear()

    def close(self, batch: Batch) -> None:
        """The job is over, so only the chunks are still of use."""
        for index in self._records:
            batch.delete(self._key(index))

    def _next_unreached(self) -> int:
        job = self._job
        index = self._selection.next_from(job.next_index) if self._selection else job.next_index
        job.next_index = index + 1
        return index

    def _reschedule(self, index: int, due_at_ms: int, batch: Batch) -> None:
        record = self._records[index]
        del self._due[bisect_left(self._due, (record.due_at_ms, index))]
        record.due_at_ms = due_at_ms
        insort(self._due, (due_at_ms, index))
        self._move(index, "backing_off", batch)

    def _leave(self, index: int) -> int:
        self._stopping.discard(index)
        return self.live.pop(index)

    def _move(self, index: int, phase: Phase, batch: Batch) -> None:
        record = self.history(index)
        record.phase = phase
        batch.put(self._key(index), record)

    def _key(self, index: int) -> str:
        return f"{self._job.uid}/index/{index}"
