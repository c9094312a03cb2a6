"""Takes a bad node out of service, and tries it again later.

A quarantined node takes no attempts. When its time is up it is on trial: it takes attempts again,
and what it was quarantined for costs their jobs no retry. One success there ends the trial. One
failure that `policy.blame` lays on it sends it back, for twice as long.
"""

from msgspec.structs import replace

from klamm.model.node_faults import CUT_OFF, NO_SCRATCH_SPACE
from klamm.runtime.core import Batch
from klamm.scheduler.handlers import executors
from klamm.scheduler.policy import blame
from klamm.scheduler.policy.blame import Stage
from klamm.scheduler.state import State
from klamm.scheduler.state.evidence import Streak
from klamm.scheduler.state.executors import Executor
from klamm.scheduler.state.jobs import Job, NodeKey, Placement
from klamm.scheduler.state.pool import Pool
from klamm_schemas.private.leases import End, address_of
from klamm_schemas.private.records import Quarantine

_FIRST_MS = 300_000
_FIRST_WITHOUT_SCRATCH_MS = 30_000
"""Shorter, since a trial shows at once whether the disk has room, and starts nothing if not."""
_LONGEST_MS = 3_600_000
_TRIAL_MS = 24 * 3_600_000
_LONGEST_CAUSE = 300
_MOST_OF_AN_EXECUTOR = 100
"""They share one record with its nodes."""

_ANY_START = "start"
"""The case of a node that can start nothing."""


def on_success(
    state: State, executor: Executor, placement: Placement, stage: Stage, batch: Batch
) -> None:
    job, pool = placement.job, state.pools[executor.record.pool]
    if job is None or not (pool.evidence.cases or executor.record.quarantines):
        return
    name, node = blame.case_name(job, stage), placement.node.name
    own = executor.record.quarantines.get(node)
    passed = (name, _ANY_START) if stage == "start" else (name,)
    if own and own.is_on_trial and own.case in passed:
        _set(state, executor, node, None, batch)
    if case := pool.evidence.cases.get(name):
        for streak in case.add_success(blame.try_of(job, placement, stage)):
            _judge(state, pool, job, stage, streak, batch)


def on_failure(
    state: State, executor: Executor, placement: Placement, end: End, batch: Batch
) -> bool:
    """The executor says that the attempt has failed or is lost. Returns whether the node is known
    to be at fault for that."""
    job, record = placement.job, placement.record
    stage: Stage = "start" if record.started_at_ms is None else "run"
    is_accident = end.state == "lost" and (stage == "run" or end.message == CUT_OFF)
    if job is None or placement.is_leaving or is_accident or end.cause in job.work.expected_causes:
        return False
    pool = state.pools[executor.record.pool]
    if end.state == "lost" and end.message.startswith(NO_SCRATCH_SPACE):
        cause = f"it has no scratch space{end.message.removeprefix(NO_SCRATCH_SPACE)}"
        _impose(state, executor, record.node, _ANY_START, cause, batch)
        return True

    name = blame.case_name(job, stage)
    case = pool.evidence.case_of_failure(name, batch.now_ms)
    is_new = case.add_failure(
        blame.try_of(job, placement, stage),
        end.message[:_LONGEST_CAUSE] or f"exit code {end.exit_code}",
        batch.now_ms,
        could_not_start=stage == "start" or end.exit_code in blame.CANNOT_START_CODES,
    )
    case.streaks[placement.node].queues.add(job.demand.queue)
    own = executor.record.quarantines.get(record.node)
    if own is None:
        _judge(state, pool, job, stage, case.streaks[placement.node], batch)
        own = executor.record.quarantines.get(record.node)
    # Only once, or a job that is broken too would not fail.
    return own is not None and own.case == name and is_new


def release(state: State, executor: Executor, node: str, batch: Batch) -> None:
    """On an operator's word, so the node starts with a clean record."""
    state.changing_pool(executor.record.pool).evidence.clear(NodeKey(executor.record.name, node))
    if node in executor.record.quarantines:
        _set(state, executor, node, None, batch)


def notice_time(state: State, batch: Batch) -> None:
    due_ms = state.quarantines.next_change_ms
    if due_ms is None or batch.now_ms < due_ms:
        return
    for executor, node, quarantine in list(state.quarantines):
        if batch.now_ms < quarantine.until_ms:
            continue
        trial = None
        if not quarantine.is_on_trial:
            trial = replace(quarantine, is_on_trial=True, until_ms=batch.now_ms + _TRIAL_MS)
            state.pools[executor.record.pool].evidence.clear(NodeKey(executor.record.name, node))
        _set(state, executor, node, trial, batch)


def _judge(state: State, pool: Pool, job: Job, stage: Stage, streak: Streak, batch: Batch) -> None:
    if streak.node not in pool.nodes.by_key:
        return
    executor = state.executors.registered(address_of(pool.name, streak.node.executor))
    name, own = blame.case_name(job, stage), executor.record.quarantines.get(streak.node.name)
    is_on_trial = own is not None and own.case == name
    if not blame.is_at_fault(streak, pool.evidence.cases[name], is_on_trial=is_on_trial):
        return
    # If most nodes seem bad, it is likelier that the job needs something which only a few have.
    if len(state.quarantines.in_force(pool.name)) + 1 > len(pool.nodes.by_key) - 1:
        return
    what = "does not start there but does" if stage == "start" else "fails there but succeeds"
    cause = f"{job.program} {what} on other nodes: {streak.last_cause}"
    if any(queue.private for queue in map(pool.definition_of, streak.queues | {job.demand.queue})):
        # Every token reads the nodes.
        cause = f"a program of a private queue {what} on other nodes"
    _impose(state, executor, streak.node.name, name, cause, batch)


def _impose(
    state: State, executor: Executor, node: str, case: str, cause: str, batch: Batch
) -> None:
    quarantines = executor.record.quarantines
    earlier = quarantines.get(node)
    if earlier and not earlier.is_on_trial:
        return
    if earlier is None and len(quarantines) >= _MOST_OF_AN_EXECUTOR:
        return
    first_ms = _FIRST_WITHOUT_SCRATCH_MS if case == _ANY_START else _FIRST_MS
    length_ms = min(2 * earlier.length_ms, _LONGEST_MS) if earlier else first_ms
    quarantine = Quarantine(
        case=case,
        cause=cause[:_LONGEST_CAUSE],
        length_ms=length_ms,
        until_ms=batch.now_ms + length_ms,
    )
    _set(state, executor, node, quarantine, batch)


def _set(
    state: State, executor: Executor, node: str, quarantine: Quarantine | None, batch: Batch
) -> None:
    with state.changing_nodes(executor):
        if quarantine:
            executor.record.quarantines[node] = quarantine
        else:
            del executor.record.quarantines[node]
    state.quarantines.note(executor)
    executors.store(executor, batch)
