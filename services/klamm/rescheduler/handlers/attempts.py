"""What the scheduler's news of an attempt does to its job.

| The attempt       | Counts as                    | Its index then                          |
|-------------------|------------------------------|-----------------------------------------|
| succeeded         | succeeded                    | is done                                 |
| failed            | failed, unless it is ignored | backs off, or fails for good            |
| lost              | nothing                      | is ready, or waits until it is dead     |
| preempted         | nothing                      | is ready                                |
| stopped           | failed, if the job failed    | is ready                                |

Two failures count as nothing, if the job has a rule for them. With `on_timeout: requeue` an attempt
that timed out is taken as stopped. With `memory_after_oom` an index that ran out is outgrown.

News of an attempt that is not its index's live one changes nothing. Of a gang, only the first
member to end without success counts. The scheduler stops the others.
"""

from msgspec.structs import replace

from klamm.rescheduler import lifecycle
from klamm.rescheduler.handlers import claims, results
from klamm.rescheduler.handlers.events import AttemptEnded, AttemptStarted, emit
from klamm.rescheduler.policy import outcomes, retries
from klamm.rescheduler.state import State
from klamm.rescheduler.state.indexes import Indexes
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import Batch
from klamm_schemas import events
from klamm_schemas.durations import format_instant
from klamm_schemas.private import messages as m
from klamm_schemas.private.extras import Delayed
from klamm_schemas.private.progress import IndexRecord, Outcome, StuckAttempt
from klamm_schemas.quantities import format_milli

_BY_RULE = "PodFailurePolicy"
_FAILED_NODES_KEPT = 4


def on_started(job: Job, started: m.Started, batch: Batch) -> None:
    indexes = job.indexes
    if indexes is None or indexes.live.get(started.index) != started.number:
        return
    job.record.running += 1
    _clear_stuck(job, started.index)
    lifecycle.note_start(job.record, batch.now_ms)
    job.record.is_under_way = job.spec.rules.min_parallelism > 1
    job.record.last_started_at_ms = batch.now_ms
    if started.index == 0 and started.number == 1:
        batch.waits.append(("started", batch.now_ms - job.record.created_at_ms))
    event = AttemptStarted(
        index=started.index,
        number=started.number,
        node=started.node,
        started_at=format_instant(started.at_ms),
    )
    emit(job, event, batch)


def on_delayed(job: Job, delayed: Delayed, batch: Batch) -> None:
    if job.indexes and job.indexes.live.get(delayed.index) == delayed.number:
        job.record.stuck = StuckAttempt(delayed.index, delayed.node, delayed.cause)


def _clear_stuck(job: Job, index: int) -> None:
    if job.record.stuck and job.record.stuck.index == index:
        job.record.stuck = None


def on_withdrawn(job: Job, withdrawn: m.Withdrawn, batch: Batch) -> None:
    indexes = job.indexes
    if indexes is None:
        return
    for first, last, number in withdrawn.spans:
        for index in range(first, last + 1):
            if indexes.live.get(index) == number:
                indexes.requeue(index, spent=False)


def on_gone(job: Job, gone: m.Gone, batch: Batch) -> None:
    if job.indexes:
        job.indexes.confirm_death(gone.index, gone.number, batch.now_ms)


def on_ended(state: State, ended: m.Ended, batch: Batch) -> None:
    job = state.jobs.get(ended.uid)
    if job is None:
        return
    state.changed[ended.uid] = job
    record, indexes = job.record, job.indexes
    if ended.is_paused:
        job.pauses += 1
    if indexes is None or indexes.live.get(ended.index) != ended.number:
        return
    _clear_stuck(job, ended.index)
    if ended.started_at_ms is not None:
        record.running -= 1
        if _has_run_its_course(job, ended):
            state.history.note(job, max(0, ended.at_ms - ended.started_at_ms))

    if ended.usage:
        results.add_usage(record, ended.usage)
    if ended.state == "succeeded":
        ended = results.store(job, ended, batch)

    follow_up = None
    if ended.state == "succeeded":
        _succeed(job, indexes, ended.index, batch.now_ms)
    elif ended.cause == "timeout" and job.spec.rules.requeues_on_timeout:
        ended = _requeue_after_timeout(job, indexes, ended, batch)
    elif ended.cause == "out_of_memory" and (request_milli := job.next_memory_milli):
        ended = _outgrow(job, indexes, ended, request_milli)
    else:
        follow_up = _end_without_success(job, indexes, ended, batch.now_ms)

    started_at_ms = ended.started_at_ms
    event = AttemptEnded(
        index=ended.index,
        number=ended.number,
        node=ended.node,
        state=ended.state,
        exit_code=ended.exit_code,
        message=ended.message,
        started_at=None if started_at_ms is None else format_instant(started_at_ms),
        ended_at=format_instant(ended.at_ms),
        follow_up_id=follow_up.follow_up_id if follow_up else None,
        usage=ended.usage,
    )
    emit(job, event, batch)
    if follow_up:
        emit(job, follow_up, batch)


def _has_run_its_course(job: Job, ended: m.Ended) -> bool:
    """A gang counts once, or one run would push all others out of the history."""
    is_further_member = job.spec.needs.gang > 0 and ended.index > 0
    return ended.state in ("succeeded", "failed") and not is_further_member


def _succeed(job: Job, indexes: Indexes, index: int, now_ms: int) -> None:
    record = job.record
    record.succeeded += 1
    indexes.finish(index, succeeded=True)
    if record.goal_counts:
        record.goal_counts = tuple(
            count + 1 if outcomes.counts_toward(goal, index) else count
            for goal, count in zip(job.spec.rules.goals, record.goal_counts, strict=True)
        )
    if outcome := outcomes.outcome_of(job):
        _conclude(job, outcome, now_ms)


def _requeue_after_timeout(job: Job, indexes: Indexes, ended: m.Ended, batch: Batch) -> m.Ended:
    stopped = replace(ended, state="stopped", message=f"{ended.message}, which costs no retry")
    _end_without_success(job, indexes, stopped, batch.now_ms)
    # Reservations and loans count on the slot being free at the timeout, so it is asked for anew.
    claims.release(job, 0, batch)
    return stopped


def _outgrow(job: Job, indexes: Indexes, ended: m.Ended, request_milli: int) -> m.Ended:
    indexes.outgrow(ended.index)
    if job.spec.needs.gang:
        job.record.is_gang_broken = True
    more = format_milli(request_milli)
    return replace(ended, message=f"{ended.message}; its next attempt asks for {more}")


def _end_without_success(
    job: Job, indexes: Indexes, ended: m.Ended, now_ms: int
) -> events.FollowUpScheduled | None:
    record, history = job.record, indexes.history(ended.index)
    # Attempts that only wait for a node do not keep it under way.
    record.is_under_way &= record.running > 0
    if ended.state in ("failed", "lost"):
        history.node = ended.node
        history.fenced_until_ms = ended.not_before_ms or 0
    if (ended.state == "failed" or ended.is_returned) and not record.is_gang_broken:
        others = (node for node in history.failed_on if node != ended.node)
        history.failed_on = (*others, ended.node)[-_FAILED_NODES_KEPT:]
    if ended.state == "lost":
        history.losses += 1
    if ended.state == "preempted":
        record.preempted = ended.message
        if job.spec.rules.requeues_on_preemption:
            record.is_requeued = True
            lifecycle.note_wait(record, now_ms)

    # The member that is at fault may well be heard of after those that it brought down.
    fails_job = retries.action_for(job.spec.rules, ended.exit_code) == "fail_job"
    is_excused = record.is_gang_broken and not fails_job
    is_gang = job.spec.needs.gang > 0
    if is_gang:
        record.is_gang_broken = True

    is_lost_too_often = ended.state == "lost" and history.losses > retries.MAX_LOSSES
    if (ended.state == "failed" or is_lost_too_often) and not is_excused:
        return _fail(job, indexes, ended, now_ms)
    if ended.not_before_ms is not None and not (record.outcome or job.is_winding_down):
        return _follow_up(job, indexes, ended, max(now_ms, ended.not_before_ms))
    has_job_failed = record.outcome is not None and record.outcome.state == "failed"
    if ended.state == "stopped" and has_job_failed and not is_gang:
        record.failed += 1
    indexes.requeue(ended.index, spent=True)
    return None


def _fail(
    job: Job, indexes: Indexes, ended: m.Ended, now_ms: int
) -> events.FollowUpScheduled | None:
    record, rules, index = job.record, job.spec.rules, ended.index
    history = own_history = indexes.history(index)
    if job.spec.needs.gang:
        history = record.gang_history = record.gang_history or IndexRecord()
    # Its node's clock may be ahead.
    ended_at_ms = min(ended.at_ms, now_ms)
    action = retries.action_for(rules, ended.exit_code)
    is_counted = action != "ignore"
    if is_counted:
        record.failed += 1
        history.failures += 1
    is_out_of_retries = is_counted and not retries.may_retry(rules, history, ended_at_ms)
    gives_up = action == "fail_index" or is_out_of_retries
    if gives_up:
        record.failed_index_count += 1

    outcome = outcomes.outcome_of(job)
    if action == "fail_job":
        outcome = Outcome("failed", _BY_RULE, "an attempt matched a fail_job rule")
    elif gives_up and job.spec.needs.gang and not (outcome and outcome.state == "failed"):
        outcome = Outcome("failed", "FailedIndexes", "the gang failed, and has no retry left")
    if outcome:
        cause = ended.message or f"exit code {ended.exit_code}"
        _conclude(
            job, replace(outcome, message=f"{outcome.message}; index {index}: {cause}"), now_ms
        )

    if gives_up:
        indexes.finish(index, succeeded=False)
        return None
    if record.outcome or job.is_winding_down:
        indexes.requeue(index, spent=True)
        return None
    retry = retries.next_retry(rules.delays, history, ended_at_ms, counted=is_counted)
    history.delays_ms = retry.delays_ms
    history.retried_at_ms = retry.retried_at_ms
    history.due_at_ms = max(retry.due_at_ms, own_history.fenced_until_ms)
    return _follow_up(job, indexes, ended, history.due_at_ms)


def _conclude(job: Job, outcome: Outcome, now_ms: int) -> None:
    """Attempts that end within one step count as simultaneous, so a later one can still bring an
    ending that ranks higher. `outcome_of` ranks those that it gives, and `fail_job` tops them."""
    earlier = job.record.outcome
    if earlier is None:
        lifecycle.apply(job.record, "decided", now_ms, outcome)
        job.is_outcome_open = True
    elif job.is_outcome_open and earlier.reason not in (outcome.reason, _BY_RULE):
        lifecycle.apply(job.record, "outranked", now_ms, outcome)


def _follow_up(
    job: Job, indexes: Indexes, ended: m.Ended, due_at_ms: int
) -> events.FollowUpScheduled:
    follow_up_id = f"{job.record.uid}-{ended.index}-{ended.number}"
    indexes.back_off(ended.index, follow_up_id, due_at_ms)
    return events.FollowUpScheduled(
        follow_up_id=follow_up_id, index=ended.index, due_at=format_instant(due_at_ms)
    )
