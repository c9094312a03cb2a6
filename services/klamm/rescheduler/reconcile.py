"""Compares what a job wants with what it has, and sends the difference.

It runs once for each job that a step touched, after all of the step's messages. Running it on a
job that needs nothing sends nothing.
"""

from datetime import timedelta

from klamm.model.routes import Route
from klamm.rescheduler import claims, policy, postings
from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import SCHEDULER, Batch
from klamm_schemas.durations import format_duration
from klamm_schemas.limits import MAX_LIVE_ATTEMPTS
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Outcome


def reconcile(job: TrackedJob, route: Route | None, batch: Batch, now_ms: int) -> None:
    """There is a route if the job's queue exists."""
    record, gang = job.record, job.spec.needs.gang
    job.is_outcome_open = False
    if record.claim:
        record.claim.preempt_at_ms = None
    _pass_time(job, batch, now_ms)
    # These two can end with no attempt's end to decide it.
    if job.is_winding_down or not (job.spec.size or record.awaiting or record.suspended):
        record.outcome = record.outcome or policy.verdict(record, job.spec, job.live)
    if record.is_gang_broken and not (job.live or record.outcome):
        _regroup(job, batch)
    if route and not record.outcome:
        postings.tidy(job, route, batch)

    if halt := _halt(job, route):
        postings.stop(job, 0, "stopped", halt, batch)
        claims.give_back(job, 0, batch)
        if job.live:
            return
        postings.forget(job, batch)
        # A job that was only moving has now left its old queue or pool, and can go on.
        if _halt(job, route):
            return
    if route is None:
        return

    postings.stop(job, record.parallelism, "stopped", "the job's parallelism was lowered", batch)
    _preempt(job, route, batch, now_ms)
    if job.is_winding_down and job.indexes and record.posting and not record.posting.is_recalled:
        record.posting.is_recalled = True
        batch.send(SCHEDULER, record.posting.pool, m.Recall(record.uid))
    wanted = _wanted(job)
    if gang and record.claim and record.claim.most < wanted:
        # Two gangs that each kept a part while they waited for the rest could wait for ever.
        claims.give_back(job, 0, batch)
    slots = min(wanted, record.claim.slots if record.claim else 0)
    postings.run(job, route, slots - job.live if slots >= gang else 0, batch)
    claims.give_back(job, wanted, batch)
    if wanted or job.live:
        claims.ask(job, route, wanted, batch)


def deadline_ms(job: TrackedJob) -> int | None:
    record, allowed_ms = job.record, job.spec.rules.active_deadline_ms
    if allowed_ms is None or record.active_since_ms is None or record.outcome:
        return None
    return record.active_since_ms + allowed_ms - (record.active_ms or 0)


def _pass_time(job: TrackedJob, batch: Batch, now_ms: int) -> None:
    if job.indexes:
        job.indexes.fire_follow_ups(now_ms, batch)
    if (deadline := deadline_ms(job)) is not None and deadline <= now_ms:
        allowed = format_duration(timedelta(milliseconds=job.spec.rules.active_deadline_ms or 0))
        message = f"it was active for longer than its deadline of {allowed}"
        job.record.outcome = Outcome("failed", "DeadlineExceeded", message)


def _regroup(job: TrackedJob, batch: Batch) -> None:
    """A gang runs again as a whole, so its members that had succeeded do too."""
    record = job.record
    record.is_gang_broken = False
    if job.indexes and record.succeeded:
        job.indexes.reopen(batch)
        record.succeeded, record.goal_counts = 0, (0,) * len(record.goal_counts)


def _halt(job: TrackedJob, route: Route | None) -> str | None:
    """Why all of the job's attempts must stop."""
    record = job.record
    if record.outcome:
        return _ENDINGS[record.outcome.state]
    if record.suspended:
        return "the job was suspended"
    claim = record.claim
    if claim and (route is None or (claim.queue, claim.root) != (route.queue, route.root)):
        return "the job moved to another queue"
    # A job that is running stays on its nodes until it has a pause.
    if record.posting and not record.running and (not route or postings.is_misplaced(job, route)):
        return "the job moved to other nodes"
    return None


_ENDINGS = {
    "succeeded": "the job has succeeded",
    "failed": "the job has failed",
    "cancelled": "the job was cancelled",
}


def _preempt(job: TrackedJob, route: Route, batch: Batch, now_ms: int) -> None:
    """Admission counts `min_runtime` from the grant, and attempts may have started long after."""
    record, claim = job.record, job.record.claim
    if claim is None or claim.eviction is None or claim.eviction.preempt_to is None:
        return
    safe_until_ms = record.last_started_at_ms + route.min_runtime_ms
    if route.min_runtime_ms and record.running and safe_until_ms > now_ms:
        claim.preempt_at_ms = safe_until_ms
    else:
        postings.stop(job, claim.eviction.preempt_to, "preempted", claim.eviction.cause, batch)


def _wanted(job: TrackedJob) -> int:
    """An index that backs off keeps its place in the parallelism, but needs no slot."""
    record, backing_off = job.record, job.indexes.backing_off if job.indexes else 0
    if record.awaiting or job.is_winding_down or (record.posting and record.posting.parked):
        return 0
    if gang := job.spec.needs.gang:
        return 0 if job.live or backing_off else gang
    return max(0, min(record.parallelism, MAX_LIVE_ATTEMPTS, job.remaining) - backing_off)
