"""Where each index of a job stands.

    not reached ─▶ live ─▶ succeeded, or failed for good
                   │ ▲
                   ▼ │
         backing off ─▶ ready        (a lost or stopped attempt goes straight to ready)

An index that is outgrown waits like one that backs off, but for more memory and not for a time.
In a job with `gates`, an index is reached only once they clear it, and may fail before it begins.

Memory and records follow the indexes in flight, plus two bits for each that is done.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from klamm.rescheduler.state.gates import Gates
from klamm_schemas.index_sets import intervals_of
from klamm_schemas.private.messages import MOST_IN_FAILED_ON, FailedOn, Span
from klamm_schemas.private.progress import (
    CHUNK_SIZE,
    Chunk,
    GateRecord,
    IndexRecord,
    JobRecord,
    Phase,
    StoredJob,
    chunks_of,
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
class Done:
    """The indexes of one chunk that are done, as bitmaps."""

    succeeded: int = 0
    failed: int = 0


class Indexes:
    __slots__ = (
        "_due",
        "_job",
        "_outgrown",
        "_ready",
        "_records",
        "_selection",
        "_stopping",
        "done",
        "gates",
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
        self.done: dict[int, Done] = {}
        """By the number of the chunk."""
        self.gates = Gates(spec) if spec.conditions and spec.index_parents else None
        self.unsaved: dict[str, IndexRecord | Chunk | GateRecord | None] = {}
        """The records that have changed in this step, by key. None deletes one."""

    @classmethod
    def restore(cls, stored: StoredJob) -> "Indexes":
        indexes = cls(stored.record, stored.spec)
        indexes.live = dict(stored.live_attempts())
        indexes._records = stored.indexes
        if indexes.gates:
            indexes.gates.restore(stored.gates)
        for number, chunk in stored.chunks.items():
            indexes.done[number] = Done(int(chunk.succeeded, 16), int(chunk.failed, 16))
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
        return not (self._records or self.done or self._selection or self.gates)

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
        done = self.done.setdefault(number, Done())
        if succeeded:
            done.succeeded |= 1 << bit
        else:
            done.failed |= 1 << bit
        self._save_chunk(number, done)

    def clear(self, parent_id: str, chunk: int, succeeded: int) -> None:
        """These indexes of a parent with `when: index` have succeeded."""
        if self.gates and succeeded & ~self.gates.met(parent_id, chunk):
            self.gates.meet(parent_id, chunk, succeeded)
            self._save_gate(self.gates, chunk)

    def fail_unbegun(self, chunk: int, bits: int) -> int:
        """Fail indexes that will never be cleared. Returns how many had not failed already."""
        done = self.done.get(chunk) or Done()
        bits &= ~done.failed & (self.gates.selected(chunk) if self.gates else 0)
        if bits:
            done.failed |= bits
            self.done[chunk] = done
            self._reach(chunk)
            self._save_chunk(chunk, done)
        return bits.bit_count()

    def fail_unmet(self, parent_id: str) -> int:
        """Fail all that this parent has not cleared. Returns how many had not failed already."""
        gates = self.gates
        if gates is None:
            return 0
        chunks = chunks_of(gates.completions)
        return sum(self.fail_unbegun(chunk, ~gates.met(parent_id, chunk)) for chunk in chunks)

    def changed_chunks(self) -> list[int]:
        """Those in which an index has ended in this step."""
        keys = (key for key, record in self.unsaved.items() if isinstance(record, Chunk))
        return [int(key.rpartition("/")[2]) for key in keys]

    def reopen(self) -> None:
        """Make the indexes that have succeeded ready again, at the number of the others."""
        number = max(record.number for record in self._records.values())
        for chunk, done in self.done.items():
            for first, last in intervals_of(done.succeeded, chunk * CHUNK_SIZE):
                for index in range(first, last + 1):
                    self.history(index).number = number
                    heapq.heappush(self._ready, index)
                    self._move(index, "ready")
            self._save_chunk(chunk, Done())
        self.done.clear()

    def close(self) -> None:
        """The job is over, so only the chunks are still of use."""
        for index in self._records:
            self.unsaved[self._key(index)] = None
        for chunk in self.gates.chunks if self.gates else ():
            self.unsaved[self._gate_key(chunk)] = None

    def _next_unreached(self) -> int:
        if self.gates:
            index = self.gates.begin_next()
            self._save_gate(self.gates, index // CHUNK_SIZE)
            return index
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

    def _save_chunk(self, number: int, done: Done) -> None:
        chunk = Chunk(succeeded=f"{done.succeeded:x}", failed=f"{done.failed:x}")
        self.unsaved[f"{self._job.uid}/chunk/{number}"] = chunk

    def _save_gate(self, gates: Gates, chunk: int) -> None:
        self._reach(chunk)
        self.unsaved[self._gate_key(chunk)] = gates.record(chunk)

    def _reach(self, chunk: int) -> None:
        """A job's deletion finds its chunks by `next_index`."""
        self._job.next_index = max(self._job.next_index, chunk * CHUNK_SIZE + 1)

    def _gate_key(self, chunk: int) -> str:
        return f"{self._job.uid}/gate/{chunk}"

    def _key(self, index: int) -> str:
        return f"{self._job.uid}/index/{index}"


def _extend(spans: list[Span], index: int, number: int) -> None:
    if spans:
        first, last, last_number = spans[-1]
        if index == last + 1 and number == last_number:
            spans[-1] = (first, index, number)
            return
    spans.append((index, index, number))
