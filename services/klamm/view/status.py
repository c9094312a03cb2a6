"""Puts a job's records and its attempts' events together as a status."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

from klamm.view.samples import progress_of, total_usage
from klamm_schemas.durations import format_instant
from klamm_schemas.index_sets import format_index_set
from klamm_schemas.private.leases import AttemptSample
from klamm_schemas.private.progress import JobRecord, StoredJob
from klamm_schemas.private.spec import JobSpec
from klamm_schemas.quantities import format_milli
from klamm_schemas.status import AttemptStatus, AttemptUsage, FollowUpStatus, JobStatus, JobSummary


def attempt_of(event: dict[str, Any]) -> AttemptStatus:
    """Builds an attempt's status from an `attempt_started` or `attempt_ended` event."""
    known = {name: event[name] for name in _ATTEMPT_FIELDS if name in event}
    if usage := known.get("usage"):
        known["usage"] = AttemptUsage(
            cpu_seconds=usage["cpu_seconds"], max_memory_bytes=usage["max_memory_bytes"]
        )
    return AttemptStatus(**{"state": "running", **known})


def summary_of(record: JobRecord, spec: JobSpec) -> JobSummary:
    finished_at_ms = record.finished_at_ms
    return JobSummary(
        id=record.job_id,
        uid=record.uid,
        queue=record.queue,
        priority=record.priority,
        labels=spec.labels,
        state=record.state,
        reason=record.reason,
        message=record.message,
        completions=spec.size,
        running=record.running,
        succeeded=record.succeeded,
        failed=record.failed,
        created_at=format_instant(record.created_at_ms),
        finished_at=None if finished_at_ms is None else format_instant(finished_at_ms),
        user=record.user,
    )


def resources_of(job: StoredJob, attempts: int = 1) -> dict[str, str]:
    """What so many of the job's attempts ask for together."""
    asked = dict(job.spec.needs.resources_milli)
    if job.record.memory_milli:
        asked["memory"] = job.record.memory_milli
    return {name: format_milli(attempts * milli) for name, milli in asked.items()}


def status_of(
    job: StoredJob,
    reported: Iterable[AttemptStatus],
    start: int = 0,
    limit: int | None = None,
    samples: Sequence[AttemptSample] = (),
) -> JobStatus:
    """`reported` must hold the first `limit + 1` attempts from position `start` on.

    `samples` must be of live attempts, whose use the job's record does not have yet.
    """
    attempts = {
        position_of(index, number): AttemptStatus(index=index, number=number, state="pending")
        for index, number in job.live_attempts()
    }
    attempts |= {position_of(attempt.index, attempt.number): attempt for attempt in reported}
    for sample in samples:
        position = position_of(sample.attempt.index, sample.attempt.number)
        if (attempt := attempts[position]).state == "running":
            attempts[position] = replace(attempt, usage=sample.usage, progress=sample.progress)
    positions = sorted(position for position in attempts if position >= start)
    limit = len(positions) if limit is None else limit
    follow_ups = [
        FollowUpStatus(id=record.follow_up_id, index=index, due_at=format_instant(record.due_at_ms))
        for index, record in sorted(job.indexes.items())
        if record.follow_up_id and job.record.outcome is None
    ]
    summary = summary_of(job.record, job.spec)
    # They can take megabytes, so only the first page has them.
    has_indexes = job.spec.rules.completion_mode == "indexed" and not start
    return JobStatus(
        **{field.name: getattr(summary, field.name) for field in fields(summary)},
        completed_indexes=format_index_set(job.done("succeeded")) if has_indexes else "",
        failed_indexes=format_index_set(job.done("failed")) if has_indexes else "",
        attempts=[attempts[position] for position in positions[:limit]],
        follow_ups=follow_ups,
        next_attempts=positions[limit] if limit < len(positions) else None,
        resources=resources_of(job),
        usage=total_usage([job.record.usage, *(sample.usage for sample in samples)]),
        progress=progress_of(job, samples),
    )


def position_of(index: int, number: int) -> int:
    """Orders a job's attempts. Small enough to be exact as a score in Redis."""
    return index * _POSITIONS_PER_INDEX + number


def index_at(position: int) -> int:
    return position // _POSITIONS_PER_INDEX


_POSITIONS_PER_INDEX = 2**24
_ATTEMPT_FIELDS = [field.name for field in fields(AttemptStatus)]
