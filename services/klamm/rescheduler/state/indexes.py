"""Where each index of a job stands.

    not reached ─▶ live ─▶ succeeded, or failed for good
                   │ ▲
                   ▼ │
         backing off ─▶ ready        (a lost or stopped attempt goes straight to ready)

An index that is outgrown waits like one that backs off, but for more memory and not for a time.

Memory and records follow the indexes in flight, plus two bits for each that is done.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from klamm_schemas.index_sets import intervals_of
from klamm_schemas.private.messages import MOST_IN_FAILED_ON, FailedOn, Span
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


class Wanted(NamedTuple):
    """Attempts to ask a scheduler for, as in a `Run`."""

    spans: list[Span]
    avoid: dict[int, str]
    failed_on: FailedOn


class FollowUp(NamedTuple):
    due_at_ms: int
    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing here needs


@dataclass(slots=True)
class _Done:
    """The indexes of one chunk that are done, as bitmaps."""

    succeeded: int = 0
    failed: int = 0


class Indexes:
    __slots__ = (
        "_done",
        "_due",
        "_job",
        "_outgrown",
        "_ready",
        "_records",
        "_selection",
        "_stopping",
        "live",
        "unsaved",
    )

    def __init__(self, job: JobRecord, spec: JobSpec) -> None:
        self._job = job
        self._selection = selection_of(spec)
        self.live: dict[int, int] = {}
        """The number of each attempt that was asked for and has not ended, by index."""
        self._stopping: set[int] = set()
        self._ready: list[int] = []
        """A heap."""
        self._due: list[FollowUp] = []
        """Sorted."""
        self._outgrown: list[int] = []
        self._records: dict[int, IndexRecord] = {}
        self._done: dict[int, _Done] = {}
        """By the number of the chunk."""
        self.unsaved: dict[str, IndexRecord | Chunk | None] = {}
        """The records that have changed in this step, by key. None deletes one."""

    @classmethod
    def restore(cls, stored: StoredJob) -> "Indexes":
        indexes = cls(stored.record, stored.spec)
        indexes.live = dict(stored.live_attempts())
        indexes._records = stored.indexes
        for number, chunk in stored.chunks.items():
            indexes._done[number] = _Done(int(chunk.succeeded, 16), int(chunk.failed, 16))
        for index, record in stored.indexes.items():
            if record.phase == "stopping":
                indexes._stopping.add(index)
            elif record.phase == "ready":
                heapq.heappush(indexes._ready, index)
            elif record.phase == "backing_off":
                insort(indexes._due, FollowUp(record.due_at_ms, index))
            elif record.phase == "outgrown":
                indexes._outgrown.append(index)
        return indexes

    @property
    def is_implied(self) -> bool:
        """Whether every index below `next_index` is on its first attempt, and that is all."""
        return not (self._records or self._done or self._selection)

    @property
    def backing_off(self) -> int:
        return len(self._due)

    @property
    def outgrown(self) -> int:
        return len(self._outgrown)

    @property
    def next_due(self) -> FollowUp | None:
        return self._due[0] if self._due else None

    def history(self, index: int) -> IndexRecord:
        """The record of an index, for changing before its next move stores it."""
        if index not in self._records:
            self._records[index] = IndexRecord()
        return self._records[index]

    def start(self, count: int) -> Wanted:
        """Make the lowest `count` indexes that can run live."""
        spans, avoid, failed_on = wanted = Wanted([], {}, {})
        for _ in range(count):
            if self._ready:
                index = heapq.heappop(self._ready)
                record = self._records[index]
                number = record.number
                if record.node:
                    avoid[index] = record.node
                if record.failed_on and len(failed_on) < MOST_IN_FAILED_ON:
                    failed_on[index] = record.failed_on
                self._move(index, "live")
            else:
                index, number = self._next_unreached(), 1
            self.live[index] = number
            _extend(spans, index, number)
        return wanted

    def stop_beyond(self, keep: int, first: Iterable[int] = ()) -> list[int]:
        """Mark live indexes as stopping until only `keep` are not: these, then the highest."""
        if len(self.live) - len(self._stopping) <= keep:
            return []
        staying = self.live.keys() - self._stopping
        named = staying.intersection(first)
        surplus = [*sorted(staying - named), *sorted(named)][keep:]
        self._stopping.update(surplus)
        for index in surplus:
            self._move(index, "stopping")
        return surplus

    def requeue(self, index: int, *, spent: bool) -> None:
        """`spent` says whether the attempt had a lease, so that its number is used up."""
        number = self._leave(index)
        self.history(index).number = number + 1 if spent else number
        heapq.heappush(self._ready, index)
        self._move(index, "ready")

    def back_off(self, index: int, follow_up_id: str, due_at_ms: int) -> None:
        record = self.history(index)
        record.number = self._leave(index) + 1
        record.follow_up_id, record.due_at_ms = follow_up_id, due_at_ms
        insort(self._due, FollowUp(due_at_ms, index))
        self._move(index, "backing_off")

    def outgrow(self, index: int) -> None:
        self.history(index).number = self._leave(index) + 1
        self._outgrown.append(index)
        self._move(index, "outgrown")

    def ready_outgrown(self) -> None:
        while self._outgrown:
            index = self._outgrown.pop()
            heapq.heappush(self._ready, index)
            self._move(index, "ready")

    def fire_follow_ups(self, now_ms: int) -> None:
        while self._due and self._due[0].due_at_ms <= now_ms:
            index = self._due.pop(0).index
            self._records[index].follow_up_id = None
            heapq.heappush(self._ready, index)
            self._move(index, "ready")

    def hasten_follow_ups(self, now_ms: int) -> None:
        """To now, or to when the attempt that one replaces is sure to be dead."""
        for _, index in list(self._due):
            self._reschedule(index, max(now_ms, self._records[index].fenced_until_ms))

    def confirm_death(self, index: int, number: int, now_ms: int) -> None:
        record = self._records.get(index)
        if record is None or record.phase != "backing_off" or record.number != number + 1:
            return
        waits_only_for_the_death = record.due_at_ms == record.fenced_until_ms
        if waits_only_for_the_death and record.due_at_ms > now_ms:
            self._reschedule(index, now_ms)

    def finish(self, index: int, *, succeeded: bool) -> None:
        self._leave(index)
        if self._records.pop(index, None):
            self.unsaved[self._key(index)] = None
        number, bit = divmod(index, CHUNK_SIZE)
        done = self._done.setdefault(number, _Done())
        if succeeded:
            done.succeeded |= 1 << bit
        else:
            done.failed |= 1 << bit
        self._save_chunk(number, done)

    def reopen(self) -> None:
        """Make the indexes that have succeeded ready again, at the number of the others."""
        number = max(record.number for record in self._records.values())
        for chunk, done in self._done.items():
            for first, last in intervals_of(done.succeeded, chunk * CHUNK_SIZE):
                for index in range(first, last + 1):
                    self.history(index).number = number
                    heapq.heappush(self._ready, index)
                    self._move(index, "ready")
            self._save_chunk(chunk, _Done())
        self._done.clear()

    def close(self) -> None:
        """The job is over, so only the chunks are still of use."""
        for index in self._records:
            self.unsaved[self._key(index)] = None

    def _next_unreached(self) -> int:
        job = self._job
        index = self._selection.next_from(job.next_index) if self._selection else job.next_index
        job.next_index = index + 1
        return index

    def _reschedule(self, index: int, due_at_ms: int) -> None:
        record = self._records[index]
        del self._due[bisect_left(self._due, FollowUp(record.due_at_ms, index))]
        record.due_at_ms = due_at_ms
        insort(self._due, FollowUp(due_at_ms, index))
        self._move(index, "backing_off")

    def _leave(self, index: int) -> int:
        self._stopping.discard(index)
        return self.live.pop(index)

    def _move(self, index: int, phase: Phase) -> None:
        record = self.history(index)
        record.phase = phase
        self.unsaved[self._key(index)] = record

    def _save_chunk(self, number: int, done: _Done) -> None:
        chunk = Chunk(succeeded=f"{done.succeeded:x}", failed=f"{done.failed:x}")
        self.unsaved[f"{self._job.uid}/chunk/{number}"] = chunk

    def _key(self, index: int) -> str:
        return f"{self._job.uid}/index/{index}"


def _extend(spans: list[Span], index: int, number: int) -> None:
    if spans:
        first, last, last_number = spans[-1]
        if index == last + 1 and number == last_number:
            spans[-1] = (first, index, number)
            return
    spans.append((index, index, number))
