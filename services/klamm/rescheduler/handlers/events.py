"""Writes a job's events, numbered without gaps."""

from klamm.rescheduler.state.job import Job
from klamm.runtime.core import Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event
from klamm_schemas.topics import EVENTS


def emit(job: Job, event: Event, batch: Batch, request_id: str | None = None) -> None:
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
