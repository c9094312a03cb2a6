"""A job in the rescheduler's memory."""

from msgspec import json
from msgspec.structs import replace

from klamm.rescheduler.indexes import Indexes
from klamm.runtime.core import Batch
from klamm.runtime.interning import interned
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.private.spec import JobSpec
from klamm_schemas.topics import EVENTS

_NO_LABELS: dict[str, str] = {}


class TrackedJob:
    __slots__ = ("_indexes", "_labels", "is_outcome_open", "pauses", "record", "spec", "wake_at_ms")

    def __init__(self, record: JobRecord, spec: JobSpec) -> None:
        self.record = record
        self._labels = json.encode(spec.labels).decode() if spec.labels else ""
        """Only events need them, and as JSON they take a quarter of the memory."""
        needs, rules = interned(spec.needs), interned(spec.rules)
        self.spec = replace(spec, labels=_NO_LABELS, needs=needs, rules=rules)
        self._indexes: Indexes | None = None
        self.is_outcome_open = False
        """Whether an attempt's end decided the outcome within the step that is under way."""
        self.pauses = 0
        """The ends in this step for which the scheduler waits to hear what follows."""
        self.wake_at_ms: int | None = None

    @property
    def indexes(self) -> Indexes | None:
        """None until the first attempt is asked for, and once the job has finished."""
        if self._indexes is None and self.record.next_index and not self.is_finished:
            self._indexes = Indexes(self.record, self.spec)
            self._indexes.live = dict.fromkeys(range(self.record.next_index), 1)
        return self._indexes

    @indexes.setter
    def indexes(self, indexes: Indexes) -> None:
        self._indexes = indexes

    @property
    def live(self) -> int:
        return len(indexes.live) if (indexes := self._indexes or self.indexes) else 0

    @property
    def remaining(self) -> int:
        return self.spec.size - self.record.succeeded - self.record.failed_index_count

    @property
    def is_winding_down(self) -> bool:
        """A work queue starts no attempt once one has succeeded."""
        return self.spec.rules.completion_mode == "work_queue" and self.record.succeeded > 0

    @property
    def is_finished(self) -> bool:
        return self.record.finished_at_ms is not None

    def shrink(self) -> None:
        """Between steps, drop what a job that waits or has finished has no use for."""
        record = self.record
        if record.finished_at_ms is not None:
            self._indexes = None
            self.spec = replace(self.spec, launch="")
        elif not record.running and self._indexes and self._indexes.is_implied:
            self._indexes = None
        record.queue, record.message = interned(record.queue), interned(record.message)

    def emit(self, event: Event, batch: Batch, now_ms: int, request_id: str | None = None) -> None:
        record = self.record
        record.seq += 1
        event.job_id, event.uid, event.seq = record.job_id, record.uid, record.seq
        event.time, event.request_id = format_instant(now_ms), request_id
        event.queue = record.queue
        event.labels = json.decode(self._labels) if self._labels else _NO_LABELS
        batch.publish(EVENTS, record.job_id, event)
