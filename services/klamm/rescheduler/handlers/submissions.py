"""Submits that the deduper has passed on: new jobs, and duplicates."""

from klamm.rescheduler.handlers import dependencies
from klamm.rescheduler.handlers.events import Accepted, emit
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import DEDUPER, Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Duplicate
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import JobRecord, SubmittedJob

_MOST_SKEW_MS = 60_000
"""How far another partition's clock may be ahead. Arrivals never go back, so without a bound one
wrong `after` would put all of this partition's later jobs last."""


def on_create(state: State, create: m.Create, batch: Batch) -> None:
    if state.jobs.get(create.uid):
        return
    submission, spec = create.submission, create.submission.spec
    batch.is_awaited |= submission.after > 0
    after = min(submission.after, (batch.now_ms + _MOST_SKEW_MS) * 1000)
    record = JobRecord(
        job_id=submission.job_id,
        uid=create.uid,
        queue=state.definitions.resolve(submission.queue, spec.namespace),
        priority=submission.priority,
        parallelism=submission.parallelism,
        arrival=state.next_arrival(batch.now_ms, after),
        created_at_ms=batch.now_ms,
        user=submission.user,
        rerun_of=submission.rerun_of,
        reason="WaitingForQuota",
        suspended=submission.suspend,
        awaiting=spec.depends_on,
        not_before_ms=spec.not_before_ms,
        awaited_class=spec.priority_class,
        goal_counts=(0,) * len(spec.rules.goals),
    )
    job = state.changed[record.uid] = Job(record, spec)
    job.take_priority(state.definitions.priority_classes)
    state.jobs.add(job)
    batch.put(f"{record.uid}/plan", spec)
    batch.put(f"{record.uid}/spec", SubmittedJob(job=submission.submitted))
    emit(job, Accepted(arrival=record.arrival), batch, submission.request_id)
    dependencies.on_created(state, job, batch)


def on_repeated(job: Job, repeated: m.Repeated, batch: Batch) -> None:
    record, finished_at_ms = job.record, job.record.finished_at_ms
    message = f"job {record.job_id} exists"
    if repeated.spec_differs:
        message += " with a different spec; delete it first, or use another id"
    duplicate = Duplicate(
        spec_differs=repeated.spec_differs,
        message=message,
        state=record.state,
        finished_at=None if finished_at_ms is None else format_instant(finished_at_ms),
    )
    emit(job, duplicate, batch, repeated.request_id)


def on_mark(state: State, mark: m.Mark, batch: Batch) -> None:
    batch.is_awaited |= mark.is_awaited
    batch.send(DEDUPER, mark.partition, mark)
