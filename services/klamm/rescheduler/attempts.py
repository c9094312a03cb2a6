"""What the scheduler's news of an attempt does to its job.

| The attempt       | Counts as                    | Its index then                          |
|-------------------|------------------------------|-----------------------------------------|
| succeeded         | succeeded                    | is done                                 |
| failed            | failed, unless it is ignored | backs off, or fails for good            |
| lost              | nothing                      | is ready, or waits until it is dead     |
| preempted         | nothing                      | is ready                                |
| stopped           | failed, if the job failed    | is ready                                |
| is not the live one, or its job is unknown: nothing changes                                |

Of a gang, only the first member to end without success counts. The scheduler stops the others.
"""

from msgspec.structs import replace

from klamm.rescheduler import policy
from klamm.rescheduler.indexes import Indexes
from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import Batch
from klamm_schemas import events
from klamm_schemas.durations import format_instant
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import IndexRecord, Outcome

_BY_RULE = "PodFailurePolicy"


def on_started(job: TrackedJob, started: m.Started, batch: Batch, now_ms: int) -> None:
    if job.indexes is None or job.indexes.live.get(started.index) != started.number:
        return
    job.record.running += 1
    job.record.last_started_at_ms = now_ms
    if (started.index, started.number) == (0, 1):
        batch.waits.append(("started", now_ms - job.record.created_at_ms))
    event = events.AttemptStarted(
        index=started.index,
        number=started.number,
        node=started.node,
        started_at=format_instant(started.at_ms),
    )
    job.emit(event, batch, now_ms)


def on_withdrawn(job: TrackedJob, withdrawn: m.Withdrawn, batch: Batch) -> None:
    for first, last, number in withdrawn.spans:
        for index in range(first, last + 1):
            if job.indexes and job.indexes.live.get(index) == number:
                job.indexes.requeue(index, batch, spent=False)


def on_ended(job: TrackedJob, ended: m.Ended, batch: Batch, now_ms: int) -> None:
    record, indexes = job.record, job.indexes
    job.pauses += ended.is_paused
    if indexes is None or indexes.live.get(ended.index) != ended.number:
        return
    if ended.started_at_ms is not None:
        record.running -= 1
    if ended.state in ("failed", "lost"):
        history = indexes.history(ended.index)
        history.node, history.fenced_until_ms = ended.node, ended.not_before_ms or 0
        history.losses += ended.state == "lost"

    if ended.state == "preempted":
        record.preempted = ended.message
    is_gang = job.spec.needs.gang > 0
    # The member that is at fault may well be heard of after those that it brought down.
    is_excused = (
        record.is_gang_broken and policy.action_for(job.spec.rules, ended.exit_code) != "fail_job"
    )
    record.is_gang_broken |= is_gang and ended.state != "succeeded"

    follow_up = None
    if ended.state == "succeeded":
        _succeed(job, indexes, ended.index, batch)
    elif not is_excused and (ended.state == "failed" or _lost_too_often(indexes, ended)):
        follow_up = _fail(job, indexes, ended, batch, now_ms)
    elif ended.not_before_ms is not None and not (record.outcome or job.is_winding_down):
        follow_up = _follow_up(job, indexes, ended, max(now_ms, ended.not_before_ms), batch)
    else:
        if ended.state == "stopped" and record.outcome and record.outcome.state == "failed":
            record.failed += not is_gang
        indexes.requeue(ended.index, batch, spent=True)

    started_at_ms = ended.started_at_ms
    event = events.AttemptEnded(
        index=ended.index,
        number=ended.number,
        node=ended.node,
        state=ended.state,
        exit_code=ended.exit_code,
        message=ended.message,
        started_at=None if started_at_ms is None else format_instant(started_at_ms),
        ended_at=format_instant(ended.at_ms),
        follow_up_id=follow_up.follow_up_id if follow_up else None,
    )
    job.emit(event, batch, now_ms)
    if follow_up:
        job.emit(follow_up, batch, now_ms)


def _lost_too_often(indexes: Indexes, ended: m.Ended) -> bool:
    return ended.state == "lost" and indexes.history(ended.index).losses > policy.MAX_LOSSES


def _succeed(job: TrackedJob, indexes: Indexes, index: int, batch: Batch) -> None:
    record = job.record
    record.succeeded += 1
    indexes.settle(index, batch, succeeded=True)
    record.goal_counts = tuple(
        count + policy.counts_toward(goal, index)
        for goal, count in zip(job.spec.rules.goals, record.goal_counts, strict=True)
    )
    _conclude(job, policy.verdict(record, job.spec, job.live))


def _conclude(job: TrackedJob, outcome: Outcome | None, cause: str = "") -> None:
    """Attempts that end within one step count as simultaneous, so a later one can still bring an
    ending that ranks higher. `verdict` ranks those that it gives, and `fail_job` tops them all."""
    earlier = job.record.outcome
    if outcome is None or (earlier and not job.is_outcome_open):
        return
    if earlier is None or earlier.reason not in (outcome.reason, _BY_RULE):
        job.record.outcome = replace(outcome, message=outcome.message + cause)
        job.is_outcome_open = True


def _fail(
    job: TrackedJob, indexes: Indexes, ended: m.Ended, batch: Batch, now_ms: int
) -> events.FollowUpScheduled | None:
    record, rules, index = job.record, job.spec.rules, ended.index
    history = own = indexes.history(index)
    if job.spec.needs.gang:
        history = record.gang_history = record.gang_history or IndexRecord()
    # Its node's clock may be ahead.
    ended_at_ms = min(ended.at_ms, now_ms)
    action = policy.action_for(rules, ended.exit_code)
    if action != "ignore":
        record.failed += 1
        history.failures += 1
    gives_up = action == "fail_index" or (
        action != "ignore" and not policy.may_retry(rules, history, ended_at_ms)
    )
    record.failed_index_count += gives_up

    outcome = policy.verdict(record, job.spec, job.live)
    if action == "fail_job":
        outcome = Outcome("failed", _BY_RULE, "an attempt matched a fail_job rule")
    elif gives_up and job.spec.needs.gang and not (outcome and outcome.state == "failed"):
        outcome = Outcome("failed", "FailedIndexes", "the gang failed, and has no retry left")
    _conclude(job, outcome, f"; index {index}: {ended.message or f'exit code {ended.exit_code}'}")

    if gives_up:
        indexes.settle(index, batch, succeeded=False)
    elif record.outcome or job.is_winding_down:
        indexes.requeue(index, batch, spent=True)
    else:
        counted = action != "ignore"
        due_at_ms = policy.schedule_retry(rules.delays, history, ended_at_ms, counted=counted)
        history.due_at_ms = max(due_at_ms, own.fenced_until_ms)
        return _follow_up(job, indexes, ended, history.due_at_ms, batch)
    return None


def _follow_up(
    job: TrackedJob, indexes: Indexes, ended: m.Ended, due_at_ms: int, batch: Batch
) -> events.FollowUpScheduled:
    follow_up_id = f"{job.record.uid}-{ended.index}-{ended.number}"
    indexes.back_off(ended.index, follow_up_id, due_at_ms, batch)
    return events.FollowUpScheduled(
        follow_up_id=follow_up_id, index=ended.index, due_at=format_instant(due_at_ms)
    )
