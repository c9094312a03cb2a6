"""Writes and revokes the leases that tell executors what to run.

A node's use is the sum of its placements. A placement goes only when its executor reports the
attempt gone, or is lost, so room is never given away while a process may still take it.
"""

from zlib import crc32

from msgspec.structs import replace

from klamm.runtime.core import Batch
from klamm.scheduler.policy.placement import Assignment
from klamm.scheduler.state import State, spans
from klamm.scheduler.state.executors import Executor
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import AttemptId, Gang, Lease, LeasedJob, Present, address_of
from klamm_schemas.private.messages import StopState
from klamm_schemas.private.records import PlacementRecord
from klamm_schemas.private.spec import Row
from klamm_schemas.topics import LEASES

_LEADER_PORTS = range(20_000, 30_000)
"""Below those that Linux hands out by itself."""


def lease(state: State, job: Job, assignments: list[Assignment], batch: Batch) -> None:
    """Lease the job's first waiting attempts. Those that start together share a transaction."""
    pool, needs = state.changing_pool(job.work.pool), job.work.needs
    gang = None
    if needs.gang:
        leader = assignments[0].node.spec
        gang = Gang(needs.gang, leader.address or leader.name, _leader_port(job, pool))
    for node, gpus in assignments:
        executor = state.executors.registered(address_of(pool.name, node.key.executor))
        generation = executor.record.generation
        leased = Lease(generation=generation, node=node.spec.name, gpus=gpus, gang=gang)
        _lease_one(state, executor, job, _take_attempt(job, node, pool), leased, batch)
    batch.put(f"{job.uid}/demand", job.demand)
    pool.requeue(job)
    pool.set_least(job, 1)


def lease_standbys(state: State, job: Job, node: Node, count: int, batch: Batch) -> None:
    pool = state.pools[job.work.pool]
    executor = state.executors.registered(address_of(pool.name, node.key.executor))
    leased = Lease(generation=executor.record.generation, node=node.spec.name, is_standby=True)
    for _ in range(count):
        _lease_one(state, executor, job, _take_attempt(job, node, pool), leased, batch)
    batch.put(f"{job.uid}/demand", job.demand)
    pool.requeue(job)


def give_room(state: State, executor: Executor, standby: Placement, batch: Batch) -> Placement:
    """From now on it is a placement like any other."""
    state.remove_placement(executor, standby)
    record = replace(standby.record, is_standby=False, leased_at_ms=batch.now_ms)
    return _place(state, executor, standby.attempt, record, batch)


def start_standby(state: State, executor: Executor, standby: Placement, batch: Batch) -> None:
    """An executor that has started it meanwhile passes over the second lease."""
    give_room(state, executor, standby, batch)
    leased = Lease(generation=executor.record.generation, node=standby.record.node)
    _write_lease(executor, state.jobs[standby.attempt.uid], standby.attempt, leased, batch)


def _write_lease(
    executor: Executor, job: Job, attempt: AttemptId, leased: Lease, batch: Batch
) -> None:
    if job.work.rows:
        leased = replace(leased, row=decode(Row, job.work.rows[attempt.index]))
    write(executor, str(attempt), leased, batch)


def _lease_one(
    state: State, executor: Executor, job: Job, attempt: AttemptId, leased: Lease, batch: Batch
) -> None:
    if stray := executor.placements.get(attempt):
        # Its executor has claimed to have it, before it was leased.
        state.remove_placement(executor, stray)
    if job.uid not in executor.leases_by_job:
        describe_job(executor, job, batch)
    _write_lease(executor, job, attempt, leased, batch)
    record = PlacementRecord(
        node=leased.node,
        resources_milli=job.work.needs.resources_milli,
        gpus=leased.gpus,
        leader_port=leased.gang.leader_port if leased.gang and attempt.index == 0 else None,
        leased_at_ms=batch.now_ms,
        is_standby=leased.is_standby,
    )
    _place(state, executor, attempt, record, batch)


def _place(
    state: State, executor: Executor, attempt: AttemptId, record: PlacementRecord, batch: Batch
) -> Placement:
    job = state.jobs[attempt.uid]
    if not record.is_standby:
        pool, queue = job.work.pool, job.demand.queue
        if state.meters:
            state.meters.begin(pool, queue, job.work.user, record)
        if past_use := state.pools[pool].past_uses.changing(queue, batch.now_ms):
            past_use.begin(record.resources_milli, batch.now_ms)
    placement = state.add_placement(executor, attempt, record)
    batch.put(placement.key, record)
    return placement


def _take_attempt(job: Job, node: Node, pool: Pool) -> AttemptId:
    """The one with the lowest index, of those that do not wait for another node."""
    demand = job.demand
    index, _, _ = demand.spans[0]
    if demand.failed_on and not job.needs.gang:
        willing = (
            each
            for each in spans.indexes(demand.spans)
            if node.spec.name not in pool.retries.avoided_by_index(job, each)
        )
        index = next(willing, index)
    demand.avoid.pop(index, None)
    demand.failed_on.pop(index, None)
    number, demand.spans = spans.take(demand.spans, index)
    return AttemptId(job.uid, index, number)


def describe_job(executor: Executor, job: Job, batch: Batch) -> None:
    """Tell the executor how to launch the job's attempts. Its leases then need not repeat that."""
    leased = LeasedJob(
        job_id=job.job_id,
        resources_milli=job.work.needs.resources_milli,
        launch=job.launch,
        queue=job.demand.queue,
    )
    write(executor, job.uid, leased, batch)


def revoke(
    state: State, placement: Placement, stop_as: StopState, cause: str, batch: Batch
) -> None:
    """The rest of its gang goes with it. A stray was revoked when it was found."""
    job = placement.job
    if job is None or placement.is_leaving:
        return
    members = list(job.placements.values()) if job.needs.gang else [placement]
    for member in members:
        executor = state.executors.registered(address_of(job.work.pool, member.node.executor))
        _revoke_one(state, executor, member, stop_as, cause, batch)


def stop_stray(state: State, executor: Executor, present: Present, batch: Batch) -> None:
    """It has no lease, but takes room until its executor has stopped it."""
    record = PlacementRecord(
        node=present.node, resources_milli=present.resources_milli, gpus=present.gpus, stray=True
    )
    stray = state.add_placement(executor, present.attempt, record)
    _revoke_one(state, executor, stray, "stopped", "it has no lease", batch)


def write(executor: Executor, key: str, value: Lease | LeasedJob | None, batch: Batch) -> None:
    batch.publish(LEASES, f"{executor.address}/{key}", value, executor.address)


def _revoke_one(
    state: State,
    executor: Executor,
    placement: Placement,
    stop_as: StopState,
    cause: str,
    batch: Batch,
) -> None:
    if not placement.record.is_standby:
        state.changing_pool(executor.record.pool).mark_leaving(placement)
    placement.record.stop_as = stop_as
    placement.record.stop_cause = cause
    batch.put(placement.key, placement.record)
    write(executor, str(placement.attempt), None, batch)


def _leader_port(job: Job, pool: Pool) -> int:
    """Another for each run, so that no straggler of the last one finds the new leader."""
    _, _, number = job.demand.spans[0]
    first = crc32(f"{job.uid}/{number}".encode())
    for step in range(len(_LEADER_PORTS)):
        port = _LEADER_PORTS[(first + step) % len(_LEADER_PORTS)]
        if port not in pool.leader_ports:
            return port
    return _LEADER_PORTS[0]
