"""The attempts that have run lately, over all jobs. The cost of finding them is bounded."""

from klamm.view.listing import JobFilter
from klamm.view.store import Store
from klamm_schemas.durations import format_instant
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.status import JobAttempts, Timeline

_MOST_JOBS = 200
_MOST_ATTEMPTS = 2000
_LEAST_FOR_A_JOB = 10


async def timeline_of(store: Store, since_ms: int) -> Timeline:
    def may_have_run(job: JobRecord) -> bool:
        is_recent = job.finished_at_ms is None or job.finished_at_ms >= since_ms
        return is_recent and job.last_started_at_ms > 0

    page = await store.jobs(None, _MOST_JOBS, JobFilter(condition=may_have_run))
    most = max(_LEAST_FOR_A_JOB, _MOST_ATTEMPTS // max(1, len(page.jobs)))
    since, jobs, is_complete = format_instant(since_ms), [], page.next is None
    for job, attempts in zip(page.jobs, await store.last_attempts(page.jobs, most), strict=True):
        is_complete &= len(attempts) < most
        recent = [
            each for each in attempts if each.started_at and (each.ended_at or since) >= since
        ]
        if recent:
            jobs.append(JobAttempts(id=job.id, attempts=recent))
    return Timeline(jobs=jobs, is_complete=is_complete)
