"""A job in the rescheduler's memory."""

from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from klamm.rescheduler.indexes import Indexes
from klamm.runtime.core import Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event
from klamm_schemas.private.plan import Needs, Plan, Rules
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.topics import EVENTS

Shared = TypeVar("Shared", Needs, Rules)


class TrackedJob:
    __slots__ = ("indexes", "is_outcome_open", "pauses", "plan", "record", "wake_at_ms")

    def __init__(self, record: JobRecord, plan: Plan) -> None:
        self.record = record
        self.plan = replace(plan, needs=_shared(plan.needs), rules=_shared(plan.rules))
        self.indexes: Indexes | None = None
        """Made when the first attempt is asked for, so that a queued job stays small."""
        self.is_outcome_open = False
        """Whether an attempt's end decided the outcome within the step that is under way."""
        self.pauses = 0
        """The ends in this step for which the scheduler waits to hear what follows."""
        self.wake_at_ms: int | None = None

    @property
    def live(self) -> int:
        return len(self.indexes.live) if self.indexes else 0

    @property
    def remaining(self) -> int:
        return self.plan.size - self.record.succeeded - self.record.failed_index_count

    @property
    def is_winding_down(self) -> bool:
        """A work queue starts no attempt once one has succeeded."""
        return self.plan.rules.completion_mode == "work_queue" and self.record.succeeded > 0

    @property
    def is_finished(self) -> bool:
        return self.record.finished_at_ms is not None

    def shrink(self) -> None:
        """Drop what a finished job has no use for."""
        self.indexes = None
        self.plan = replace(self.plan, launch="")

    def emit(self, event: Event, batch: Batch, now_ms: int, request_id: str | None = None) -> None:
        record = self.record
        record.seq += 1
        event.job_id, event.uid, event.seq = record.job_id, record.uid, record.seq
        event.time, event.request_id = format_instant(now_ms), request_id
        event.queue, event.labels = record.queue, self.plan.labels
        batch.publish(EVENTS, record.job_id, event)


@lru_cache(maxsize=4096)
def _shared(value: Shared) -> Shared:
    """Jobs come in thousands of a kind, and can all point at one copy."""
    return value
