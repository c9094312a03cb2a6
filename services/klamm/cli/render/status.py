"""What `klamm status` prints. For a large job it picks the attempts that need attention."""

from collections.abc import Callable

from klamm.cli.render.text import span, table, until
from klamm.cli.render.use import cpu_use, memory_use, progress_text, size
from klamm_schemas.forms import printable
from klamm_schemas.index_sets import parse_index_set
from klamm_schemas.status import AttemptStatus, JobStatus

ReadAttempts = Callable[[int, int], list[AttemptStatus]]
"""Takes an index and a count, and fetches that many of the job's attempts from that index on."""

_HEADER = "INDEX ATTEMPT NODE STATE EXIT STARTED CPU-TIME PEAK-MEMORY FOLLOW-UP MESSAGE"
_ROWS = 20
_FAILED_INDEXES = 5


def status_page(job: JobStatus, read_attempts: ReadAttempts, start_at: str | None = None) -> str:
    failed = _first_failed(job)
    parts = [_facts(job, start_at), _follow_ups(job)]
    if len(job.attempts) <= _ROWS:
        parts.append(_table(job.attempts))
    else:
        what, attempts = _notable(job, failed, read_attempts)
        parts.append(f"{_table(attempts[:_ROWS])}\n... some {what}; --json lists all")
    if failed and job.completions > 1:
        advice = [f"To see why: klamm logs {job.id} --index {failed[0]}"]
        if job.finished_at:
            advice.append(f"To try those again: klamm rerun {job.id} --failed")
        parts.append("\n".join(advice))
    return "\n\n".join(filter(None, parts))


def _facts(job: JobStatus, start_at: str | None) -> str:
    facts = {
        "id": f"{job.id} (uid {job.uid})",
        "queue": f"{job.queue}, priority {job.priority}",
        "user": job.user,
        "labels": ", ".join(f"{name}={value}" for name, value in job.labels.items()),
        "state": f"{job.state} ({job.reason})" if job.reason else job.state,
        "message": job.message,
        "estimate": start_at and f"starts in about {until(start_at)}, at {start_at}",
        "progress": progress_text(job.progress),
        "created": job.created_at,
        "finished": job.finished_at,
        "attempts": f"{job.running} running, {job.succeeded} succeeded, {job.failed} failed",
        "cpu": cpu_use(job.resources, job.usage),
        "memory": memory_use(job.resources, job.usage),
        "indexes": f"{job.completions} in all",
        "completed": job.completed_indexes and f"index {job.completed_indexes}",
        "failed": job.failed_indexes and f"index {job.failed_indexes}",
    }
    return "\n".join(f"{name + ':':<11}{printable(fact)}" for name, fact in facts.items() if fact)


def _follow_ups(job: JobStatus) -> str:
    soonest = sorted(job.follow_ups, key=lambda follow_up: follow_up.due_at)
    lines = [f"index {f.index} runs again in {until(f.due_at)} (follow-up {f.id})" for f in soonest]
    if later := len(lines[_ROWS:]):
        lines[_ROWS:] = [f"... and {later} later ones"]
    return "\n".join(lines)


def _first_failed(job: JobStatus) -> list[int]:
    if not job.failed_indexes:
        return []
    # The whole set can take megabytes, so only its first ranges are parsed.
    first_ranges = job.failed_indexes.split(",", _FAILED_INDEXES)[:_FAILED_INDEXES]
    indexes: list[int] = []
    for first, last in parse_index_set(",".join(first_ranges)):
        indexes += range(first, last + 1)[:_FAILED_INDEXES]
    return indexes[:_FAILED_INDEXES]


def _notable(
    job: JobStatus, failed: list[int], read_attempts: ReadAttempts
) -> tuple[str, list[AttemptStatus]]:
    """Returns the attempts most worth showing, after a phrase that says which they are."""
    attempts: list[AttemptStatus] = []
    for index in failed:
        attempts += [a for a in read_attempts(index, _ROWS) if a.index == index]
    if attempts:
        return "attempts of indexes that failed", attempts
    if attempts := [a for a in job.attempts if a.state not in ("succeeded", "pending")]:
        return "attempts that have not succeeded", attempts
    return "attempts", job.attempts


def _table(attempts: list[AttemptStatus]) -> str:
    return table(_HEADER.split(), [*map(_row, attempts)]) if attempts else ""


def _row(attempt: AttemptStatus) -> tuple[object, ...]:
    usage = attempt.usage
    return (
        attempt.index,
        attempt.number,
        attempt.node,
        attempt.state,
        attempt.exit_code,
        attempt.started_at,
        usage and span(usage.cpu_seconds),
        usage and size(usage.max_memory_bytes),
        attempt.follow_up_id,
        attempt.message or progress_text(attempt.progress),
    )
