"""Writes a job's events, numbered without gaps."""

import dataclasses
from typing import Any, TypeVar, cast

from msgspec import NODEFAULT, defstruct

from klamm.rescheduler.state.job import Job
from klamm.runtime.core import Batch
from klamm_schemas import events
from klamm_schemas.durations import format_instant
from klamm_schemas.topics import EVENTS

E = TypeVar("E", bound=events.Event)


def _as_struct(kind: type[E]) -> type[E]:
    """It has the same fields and the same JSON, and takes half the time to make and to write."""
    fields: list[Any] = []
    for field in dataclasses.fields(kind):
        default = field.default_factory() if callable(field.default_factory) else field.default
        is_required = default is dataclasses.MISSING
        fields.append((field.name, field.type, NODEFAULT if is_required else default))
    return cast(type[E], defstruct(kind.__name__, fields, kw_only=True, gc=False))


# Those that every job has. Users know them as dataclasses, which they therefore remain.
Accepted = _as_struct(events.Accepted)
Admitted = _as_struct(events.Admitted)
AttemptStarted = _as_struct(events.AttemptStarted)
AttemptEnded = _as_struct(events.AttemptEnded)
Finished = _as_struct(events.Finished)


def emit(job: Job, event: events.Event, batch: Batch, request_id: str | None = None) -> None:
    record = job.record
    record.seq += 1
    event.job_id = record.job_id
    event.uid = record.uid
    event.seq = record.seq
    event.time = format_instant(batch.now_ms)
    event.queue = record.queue
    event.labels = job.labels
    event.request_id = request_id
    batch.publish(EVENTS, record.job_id, event)
