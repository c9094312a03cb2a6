"""What `klamm list` prints."""

from collections.abc import Sequence

from klamm.cli.render.text import count_of, table
from klamm_schemas.status import JobSummary

_HEADER = ("ID", "QUEUE", "STATE", "DONE", "FAILED", "USER", "FINISHED", "NOTE")


def listing_table(jobs: Sequence[JobSummary]) -> str:
    return table(_HEADER, [*map(_row, jobs)])


def total_note(shown: int, total: int, *, is_exact: bool) -> str:
    if shown == total:
        return f"{count_of(total, 'job', 'jobs')} in total"
    amount = total if is_exact else f"at least {total}"
    return f"{shown} of {amount} jobs in total; raise --limit to see the older ones"


def _row(job: JobSummary) -> tuple[object, ...]:
    done, note = f"{job.succeeded}/{job.completions}", job.message or job.reason
    return job.id, job.queue, job.state, done, job.failed, job.user, job.finished_at, note
