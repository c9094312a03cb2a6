"""An attempt has started or ended on its node. The rescheduler is told of each, once."""

from collections import Counter

from msgspec.structs import replace

from klamm.runtime.core import RESCHEDULER, Batch
from klamm.scheduler.handlers import leases, quarantine, standbys
from klamm.scheduler.policy import measurements
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job, Placement
from klamm_schemas.private import messages as m
from klamm_schemas.private.extras import Delayed
from klamm_schemas.private.leases import Delay, End, Start

_RETURNED_DELAY_MS = 5000
"""After a lease that a node could not start, or a lone sick node would be tried without pause."""
_LONGEST_MESSAGE = 2000
"""A longer one is cut and not refused, since its attempt would otherwise never end."""


def on_delay(executor: Executor, delay: Delay, batch: Batch) -> None:
    placement = executor.placements.get(delay.attempt)
    if placement and placement.job and placement.record.started_at_ms is None:
        uid, index, number = delay.attempt
        node, cause = placement.record.node, delay.cause[:_LONGEST_MESSAGE]
        delayed = Delayed(uid=uid, index=index, number=number, node=node, cause=cause)
        batch.send(RESCHEDULER, placement.job.job_id, delayed)


def on_start(state: State, executor: Executor, start: Start, seq: int, batch: Batch) -> None:
    placement = executor.leased(start.attempt)
    if placement is None or placement.job is None or placement.record.started_at_ms is not None:
        return
    record = placement.record
    record.started_at_ms = _believable_ms(start.at_ms, batch.now_ms)
    record.started_in = executor.record.generation, seq
    batch.put(placement.key, record)
    started = m.Started(*start.attempt, record.node, record.started_at_ms)
    batch.send(RESCHEDULER, placement.job.job_id, started)
    quarantine.on_success(state, executor, placement, "start", batch)


def on_end(state: State, executor: Executor, end: End, batch: Batch) -> None:
    """The executor itself says that the attempt is over."""
    placement = executor.leased(end.attempt)
    if placement:
        was_given_up = placement.job is None
    else:
        # Not `stopped`, which an executor also says of an attempt that it has never had.
        was_given_up = end.state == "lost"
    if was_given_up and (job := state.jobs.get(end.attempt.uid)):
        batch.send(RESCHEDULER, job.job_id, m.Gone(*end.attempt))
    if placement is None:
        return
    if placement.record.is_standby:
        _end(state, executor, placement, end, None, batch)
        return
    if placement.job and placement.job.work.is_sweep:
        standbys.note_end(placement.job, placement, end)
    is_returned = end.state == "lost" and placement.record.started_at_ms is None
    if end.state == "succeeded":
        quarantine.on_success(state, executor, placement, "run", batch)
    elif end.state in ("failed", "lost"):
        is_fault_of_node = quarantine.on_failure(state, executor, placement, end, batch)
        if is_fault_of_node and end.state == "failed":
            cause = end.message or f"exit code {end.exit_code}"
            end = replace(end, state="lost", message=f"its node is known to be bad: {cause}")
            is_returned = True
    _end(state, executor, placement, end, None, batch, is_returned=is_returned)
    standbys.hand_over(state, executor, placement, end, batch)


def give_up(
    state: State, executor: Executor, placement: Placement, cause: str, seen_ms: int, batch: Batch
) -> None:
    """Count it as lost, although it may live on. Its executor last reported at `seen_ms`."""
    end = End(placement.attempt, "lost", None, cause, batch.now_ms)
    _end(state, executor, placement, end, seen_ms, batch)


def _end(
    state: State,
    executor: Executor,
    placement: Placement,
    end: End,
    seen_ms: int | None,
    batch: Batch,
    *,
    is_returned: bool = False,
) -> None:
    attempt, record, job = placement.attempt, placement.record, placement.job
    if not record.is_standby:
        # A successor is counted from now, so its room is this attempt's until then.
        held_until_ms = batch.now_ms if end.successor else placement.by_own_clock(end.at_ms)
        _stop_counting(state, executor, placement, held_until_ms, batch.now_ms)
    state.remove_placement(executor, placement)
    batch.delete(placement.key)
    if record.stop_as is None:
        leases.write(executor, str(attempt), None, batch)
    if job is None:
        return
    if job.uid not in executor.leases_by_job:
        leases.write(executor, job.uid, None, batch)

    ended_as, message = end.state, end.message[:_LONGEST_MESSAGE]
    if ended_as == "stopped":
        # Only the scheduler knows why it stopped one. If it did not, the job is not at fault.
        ended_as = record.stop_as or ("stopped" if record.is_standby else "lost")
        message = record.stop_cause or message
    if job.placements and job.needs.gang and ended_as != "succeeded":
        how = "failed" if ended_as == "failed" else f"was {ended_as}"
        member = next(iter(job.placements.values()))
        leases.revoke(state, member, "stopped", f"index {attempt.index} of its gang {how}", batch)
    if ended_as == "succeeded":
        state.pools[job.work.pool].note_run_time(job, batch.now_ms - placement.since_ms)
    not_before_ms = None
    if ended_as == "lost":
        not_before_ms = _replaceable_at_ms(job, placement, seen_ms, batch.now_ms)
    ended = m.Ended(
        uid=attempt.uid,
        index=attempt.index,
        number=attempt.number,
        node=record.node,
        state=ended_as,
        exit_code=end.exit_code,
        message=message,
        started_at_ms=record.started_at_ms,
        at_ms=_believable_ms(end.at_ms, batch.now_ms),
        not_before_ms=not_before_ms,
        is_returned=is_returned,
        cause=end.cause if ended_as == "failed" else None,
        usage=measurements.believable_usage(end.usage),
        result=end.result if ended_as == "succeeded" else None,
        is_paused=ended_as == "succeeded" and job.work.is_wide and _pause(state, job, placement),
    )
    batch.send(RESCHEDULER, job.job_id, ended)


def _stop_counting(
    state: State, executor: Executor, placement: Placement, held_until_ms: int, now_ms: int
) -> None:
    record, job, pool = placement.record, placement.job, executor.record.pool
    if job and (past_use := state.pools[pool].past_uses.changing(job.demand.queue, now_ms)):
        past_use.end(record.resources_milli, held_until_ms, now_ms)
    if state.meters:
        state.meters.end(pool, record, held_until_ms, now_ms)


def _believable_ms(at_ms: int, now_ms: int) -> int:
    """A node's clock that is ahead would shield its attempts from preemption for that long, and
    Docker gives the year 1 for a time that it does not know."""
    return at_ms if 0 <= at_ms <= now_ms else now_ms


def _replaceable_at_ms(job: Job, lost: Placement, seen_ms: int | None, now_ms: int) -> int | None:
    """When the replacement of a lost attempt may start. None says that it needs no follow-up."""
    fence_ms = job.work.fence_ms
    if seen_ms is not None:
        return None if fence_ms is None else seen_ms + fence_ms
    if lost.record.started_at_ms is None:
        return now_ms + _RETURNED_DELAY_MS
    return None if fence_ms is None else now_ms


def _pause(state: State, job: Job, placement: Placement) -> bool:
    """Keep the room that an attempt has left, if another job could take it only because the next
    index is a round trip away. Returns whether it is kept."""
    pool = state.changing_pool(job.work.pool)
    is_at_risk = bool(pool.waiting) and not (job.demand.spans or job.standbys)
    if is_at_risk and (node := pool.nodes.by_key.get(placement.node)):
        pool.add_hold(Hold("pause", job, Counter([node])))
        return True
    return False
