"""Compares what a job wants with what it has, and sends the difference.

It runs once for each job that a step touched, after all of the step's messages. Running it on a
job that needs nothing sends nothing.
"""

from datetime import timedelta

from klamm.model import preemption
from klamm.model.routes import Route
from klamm.rescheduler import lifecycle
from klamm.rescheduler.handlers import (
    claims,
    dependencies,
    index_dependencies,
    orders,
    scheduler_requests,
)
from klamm.rescheduler.handlers.events import Finished, emit
from klamm.rescheduler.policy import demand, outcomes, timers
from klamm.rescheduler.policy.status import status_of
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import DEDUPER, Batch
from klamm_schemas.durations import format_duration
from klamm_schemas.private.messages import Expire, RunJobEnded
from klamm_schemas.private.progress import Outcome

_REVIEWS_PER_STEP = 100
"""Few, since a message that arrives meanwhile waits for the reviews of every partition."""
_MANY_REVIEWS = 10_000
_REVIEW_DELAY_MS = 2000
"""Of so many. The instance is probably restoring other partitions, which serve nobody meanwhile."""


def review_restored_jobs(state: State, now_ms: int) -> int | None:
    """Sets their timers, a few in each step, so that new work need not wait for all of them.

    Returns when to go on.
    """
    if state.review_from_ms is None and len(state.to_review) > _MANY_REVIEWS:
        state.review_from_ms = now_ms + _REVIEW_DELAY_MS
    if state.review_from_ms and 0 < state.review_from_ms - now_ms <= _REVIEW_DELAY_MS:
        return state.review_from_ms
    for _ in range(min(len(state.to_review), _REVIEWS_PER_STEP)):
        if job := state.jobs.get(state.to_review.pop()):
            route = state.routes.get(job.record.queue)
            state.jobs.set_timer(job.record.uid, timers.wake_at_ms_after_restore(job, route))
            job.shrink()
            state.jobs.note_saved(job)
    return now_ms if state.to_review else None


def changed_and_due_jobs(state: State, batch: Batch) -> None:
    for job in state.jobs.due(batch.now_ms):
        state.changed[job.record.uid] = job
    for job in list(state.changed.values()):
        if job.is_finished and job.record.deleting:
            orders.delete(state, job, batch)
            continue
        if job.is_finished:
            _expire_if_due(state, job, batch)
        else:
            _reconcile(state, job, batch)
        _save(state, job, batch)
    state.changed.clear()


def _save(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    status = status_of(job, state.routes.get(record.queue))
    record.state, record.reason, record.message = status
    state.jobs.update(job)
    state.jobs.set_timer(record.uid, timers.wake_at_ms(job))
    job.save_to(batch.state)
    job.shrink()
    state.jobs.note_saved(job)


def _expire_if_due(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    if state.jobs.is_due(record.uid, batch.now_ms):
        record.expired = True
        batch.send(DEDUPER, record.job_id, Expire(record.job_id, record.uid))


def _reconcile(state: State, job: Job, batch: Batch) -> None:
    record = job.record
    if record.queue not in state.routes:
        record.queue = state.definitions.resolve(record.queue, job.spec.namespace)
    route = state.routes.get(record.queue)
    if record.awaited_class:
        job.take_priority(state.definitions.priority_classes)
    job.is_outcome_open = False
    if record.claim:
        record.claim.preempt_at_ms = None

    _catch_up(job, batch.now_ms)
    if job.spec.rules.memory_growth and demand.needs_more_memory(job):
        _grow(job, batch)
    if route and not record.outcome:
        scheduler_requests.follow_route(job, route, batch)
    may_go_on = _stop_all_if_needed(job, route, batch)
    if may_go_on and route:
        if route.max_timeout_ms and record.request is None:
            # A scheduler that knows the job already keeps the timeout that it was told.
            job.hold_to_timeout(route.max_timeout_ms)
        job.expected_ms = state.history.expected_ms(job)
        _stop_surplus(job, route, batch)
        if demand.must_change_nodes(job, route):
            _leave_nodes(job, batch)
        else:
            _ask_for_the_rest(job, route, batch)
    if job.pauses:
        scheduler_requests.proceed(job, batch)
    if state.watches.by_index:
        index_dependencies.tell_changes(state, job, batch)
    if record.outcome and not job.live:
        _finish(state, job, record.outcome, batch)


def _catch_up(job: Job, now_ms: int) -> None:
    """What follows from the time, or from nothing being left to wait for."""
    record = job.record
    if job.backing_off and job.indexes:
        job.indexes.fire_follow_ups(now_ms)
    if record.not_before_ms is not None and record.not_before_ms <= now_ms:
        record.not_before_ms = None
    deadline_ms = timers.deadline_ms(job)
    if deadline_ms is not None and deadline_ms <= now_ms:
        allowed = format_duration(timedelta(milliseconds=job.spec.rules.active_deadline_ms or 0))
        message = f"it was active for longer than its deadline of {allowed}"
        lifecycle.apply(record, "decided", now_ms, Outcome("failed", "DeadlineExceeded", message))

    # These two can end with no attempt's end to decide it.
    has_nothing_to_run = not (
        job.spec.size or record.awaiting or record.suspended or record.not_before_ms
    )
    if (job.is_winding_down or has_nothing_to_run) and (outcome := outcomes.outcome_of(job)):
        lifecycle.apply(record, "decided", now_ms, outcome)
    if record.is_under_way and not job.live:
        record.is_under_way = False
    if record.is_requeued and not job.live:
        record.is_requeued = False
    if record.is_gang_broken and not (job.live or record.outcome):
        _regroup(job)


def _regroup(job: Job) -> None:
    """A gang runs again as a whole, so its members that had succeeded do too."""
    record = job.record
    record.is_gang_broken = False
    if job.indexes and record.succeeded:
        job.indexes.reopen()
        record.succeeded = 0
        record.goal_counts = (0,) * len(record.goal_counts)


def _grow(job: Job, batch: Batch) -> None:
    """The job's slots and its request are for the old size, so it asks for both anew."""
    claims.release(job, 0, batch)
    scheduler_requests.forget(job, batch)
    if job.indexes and (request_milli := job.next_memory_milli):
        job.ask_for_memory(request_milli)
        job.indexes.ready_outgrown()


def _stop_all_if_needed(job: Job, route: Route | None, batch: Batch) -> bool:
    """Returns whether the job may have attempts."""
    cause = demand.why_all_must_stop(job, route)
    if cause is None:
        return True
    if job.live:
        scheduler_requests.stop(job, 0, "stopped", cause, batch)
    claims.release(job, 0, batch)
    if job.live:
        return False
    scheduler_requests.forget(job, batch)
    # A job that was only moving has now left its old queue, and can go on.
    return demand.why_all_must_stop(job, route) is None


def _stop_surplus(job: Job, route: Route, batch: Batch) -> None:
    record, claim = job.record, job.record.claim
    cause = "the job's parallelism was lowered"
    if job.live > record.parallelism:
        scheduler_requests.stop(job, record.parallelism, "stopped", cause, batch)
    if claim and claim.eviction and claim.eviction.preempt_to is not None:
        # Admission counts `min_runtime` from the grant, and attempts may have started long after.
        if record.running:
            claim.preempt_at_ms = preemption.protected_until_ms(
                record.last_started_at_ms, route.min_runtime_ms, batch.now_ms
            )
        if claim.preempt_at_ms is None:
            keep, cause = claim.eviction.preempt_to, claim.eviction.cause
            scheduler_requests.stop(job, keep, "preempted", cause, batch, claim.eviction.indexes)
    if job.is_winding_down:
        scheduler_requests.withdraw_once(job, batch)


def _leave_nodes(job: Job, batch: Batch) -> None:
    """An attempt that has a lease is left alone. It may have started, with the news under way."""
    scheduler_requests.withdraw_once(job, batch)
    claims.release(job, 0, batch)


def _ask_for_the_rest(job: Job, route: Route, batch: Batch) -> None:
    record, gang = job.record, job.spec.needs.gang
    wanted = demand.wanted_attempts(job) if route.takes(job.spec.namespace) else 0
    if record.claim and 0 < record.claim.slots < demand.least_attempts(job):
        # It can start nothing on these, and would only keep them from others.
        _leave_nodes(job, batch)
        if job.live:
            return
    if gang and record.claim and record.claim.most < wanted:
        # Two gangs that each kept a part while they waited for the rest could wait for ever.
        claims.release(job, 0, batch)
    is_new_claim = wanted > 0 and record.claim is None
    if is_new_claim:
        # First, since a queue that admits all lets it go on in this very step.
        claims.ask(job, route, wanted, batch)
    slots = min(wanted, record.claim.slots) if record.claim else 0
    to_start = slots - job.live if slots >= gang else 0
    if record.claim and record.claim.is_out_of_budget:
        to_start = 0
        scheduler_requests.withdraw_once(job, batch)
    scheduler_requests.run(job, route, to_start, batch)
    if not is_new_claim:
        claims.release(job, wanted, batch)
        if wanted or job.live:
            claims.ask(job, route, wanted, batch)
    if job.spec.rules.requeues_on_preemption and wanted and not job.live:
        lifecycle.note_wait(record, batch.now_ms)


def _finish(state: State, job: Job, outcome: Outcome, batch: Batch) -> None:
    record = job.record
    if job.indexes:
        job.indexes.close()
    lifecycle.apply(record, "drained", batch.now_ms)
    dependencies.on_finished(state, job, batch)
    finished = Finished(
        state=outcome.state,
        reason=outcome.reason,
        message=outcome.message,
        succeeded=record.succeeded,
        failed=record.failed,
    )
    emit(job, finished, batch)
    if name := job.spec.schedule:
        batch.send(DEDUPER, name, RunJobEnded(name, record.job_id, outcome.state, outcome.reason))
