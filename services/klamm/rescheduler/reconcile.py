"""Compares what a job wants with what it has, and sends the difference.

It runs once for each job that a step touched, after all of the step's messages. Running it on a
job that needs nothing sends nothing.
"""

from datetime import timedelta

from klamm.rescheduler import claims, policy
from klamm.rescheduler.indexes import Indexes
from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import SCHEDULER, Batch
from klamm_schemas.durations import format_duration
from klamm_schemas.limits import MAX_LIVE_ATTEMPTS
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Outcome, Posting
from klamm_schemas.queue import Queue


def reconcile(job: TrackedJob, queue: Queue | None, batch: Batch, now_ms: int) -> None:
    """`queue` is the definition of the job's queue, if that exists."""
    record = job.record
    job.is_outcome_open = False
    _pass_time(job, batch, now_ms)
    # These two can end with no attempt's end to decide it.
    if job.is_winding_down or not (job.plan.size or record.awaiting or record.suspended):
        record.outcome = record.outcome or policy.verdict(record, job.plan, job.live)

    if halt := _halt(job, queue):
        _stop(job, 0, "stopped", halt, batch)
        claims.give_back(job, 0, batch)
        if job.live:
            return
        if record.posting is not None:
            batch.send(SCHEDULER, record.posting.pool, m.Forget(record.uid))
            record.posting = None
        # A job that was only moving has now left its old queue or pool, and can go on.
        if _halt(job, queue):
            return
    if queue is None:
        return

    _stop(job, record.parallelism, "stopped", "the job's parallelism was lowered", batch)
    if record.claim and record.claim.eviction and record.claim.eviction.preempt:
        _stop(job, record.claim.slots, "preempted", record.claim.eviction.cause, batch)
    if job.is_winding_down and job.indexes and record.posting and not record.posting.is_recalled:
        record.posting.is_recalled = True
        batch.send(SCHEDULER, record.posting.pool, m.Recall(record.uid))
    wanted = _wanted(job)
    _run(job, queue, min(wanted, record.claim.slots if record.claim else 0) - job.live, batch)
    claims.give_back(job, wanted, batch)
    if wanted:
        claims.ask(job, queue, wanted, batch)


def deadline_ms(job: TrackedJob) -> int | None:
    record, allowed_ms = job.record, job.plan.rules.active_deadline_ms
    if allowed_ms is None or record.active_since_ms is None or record.outcome:
        return None
    return record.active_since_ms + allowed_ms - (record.active_ms or 0)


def _pass_time(job: TrackedJob, batch: Batch, now_ms: int) -> None:
    if job.indexes:
        job.indexes.fire_follow_ups(now_ms, batch)
    if (deadline := deadline_ms(job)) is not None and deadline <= now_ms:
        allowed = format_duration(timedelta(milliseconds=job.plan.rules.active_deadline_ms or 0))
        message = f"it was active for longer than its deadline of {allowed}"
        job.record.outcome = Outcome("failed", "DeadlineExceeded", message)


def _halt(job: TrackedJob, queue: Queue | None) -> str | None:
    """Why all of the job's attempts must stop."""
    record = job.record
    if record.outcome:
        return _ENDINGS[record.outcome.state]
    if record.suspended:
        return "the job was suspended"
    claim, posting = record.claim, record.posting
    if claim and (queue is None or (claim.queue, claim.root) != (queue.name, queue.root)):
        return "the job moved to another queue"
    # A job that is running stays in its pool until it has a pause.
    if posting and not record.running and (queue is None or posting.pool != queue.pool):
        return "the job moved to another pool"
    return None


_ENDINGS = {
    "succeeded": "the job has succeeded",
    "failed": "the job has failed",
    "cancelled": "the job was cancelled",
}


def _wanted(job: TrackedJob) -> int:
    """An index that backs off keeps its place in the parallelism, but needs no slot."""
    record = job.record
    if record.awaiting or job.is_winding_down or (record.posting and record.posting.parked):
        return 0
    places = min(job.record.parallelism, MAX_LIVE_ATTEMPTS, job.remaining)
    return max(0, places - (job.indexes.backing_off if job.indexes else 0))


def _stop(job: TrackedJob, keep: int, state: m.StopState, cause: str, batch: Batch) -> None:
    posting = job.record.posting
    if job.indexes and posting and (indexes := job.indexes.stop_beyond(keep, batch)):
        batch.send(SCHEDULER, posting.pool, m.Stop(job.record.uid, indexes, state, cause))


def _run(job: TrackedJob, queue: Queue, count: int, batch: Batch) -> None:
    record, plan, posting = job.record, job.plan, job.record.posting
    spans: list[m.Span] = []
    avoid: dict[int, str] = {}
    work = None
    if count > 0:
        job.indexes = job.indexes or Indexes(record, plan)
        spans, avoid = job.indexes.start(count, batch)
    if spans and posting is None:
        posting = Posting(
            pool=queue.pool, epoch=record.epoch, queue=queue.name, priority=record.priority
        )
        work = m.Work(
            job_id=record.job_id,
            epoch=record.epoch,
            pool=queue.pool,
            arrival=record.arrival,
            preemptible=plan.preemptible,
            needs=plan.needs,
            launch=plan.launch,
            fence_ms=plan.rules.fence_ms,
        )
    if posting and (spans or (posting.queue, posting.priority) != (queue.name, record.priority)):
        posting.queue, posting.priority = queue.name, record.priority
        record.posting = posting
        run = m.Run(record.uid, queue.name, record.priority, spans, work, avoid)
        batch.send(SCHEDULER, posting.pool, run)
