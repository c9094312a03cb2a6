"""Writes and revokes the leases that tell executors what to run.

A node's use is the sum of its placements. A placement goes only when its executor reports the
attempt gone, or is lost, so room is never given away while a process may still take it.
"""

from zlib import crc32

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
        attempt = _take_attempt(job, node, pool)
        if stray := executor.placements.get(attempt):
            # Its executor has claimed to have it, before it was leased.
            state.remove_placement(executor, stray)
        if not executor.leases_by_job[job.uid]:
            describe_job(executor, job, batch)
        generation = executor.record.generation
        row = decode(Row, job.work.rows[attempt.index]) if job.work.rows else None
        leased = Lease(generation=generation, node=node.spec.name, gpus=gpus, gang=gang, row=row)
        write(executor, str(attempt), leased, batch)
        record = PlacementRecord(
            node=node.spec.name,
            resources_milli=needs.resources_milli,
            gpus=gpus,
            leader_port=gang.leader_port if gang and attempt.index == 0 else None,
            leased_at_ms=batch.now_ms,
        )
        if state.meters:
            state.meters.begin(pool.name, job.demand.queue, job.work.user, record)
        if past_use := pool.past_uses.changing(job.demand.queue, batch.now_ms):
            past_use.begin(needs.resources_milli, batch.now_ms)
        state.add_placement(executor, attempt, record)
        batch.put(placement_key(executor, attempt), record)
    batch.put(f"{job.uid}/demand", job.demand)
    pool.requeue(job)
    pool.set_least(job, 1)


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
    return AttemptId(job.uid, index, spans.take(demand.spans, index))


def describe_job(executor: Executor, job: Job, batch: Batch) -> None:
    """Tell the executor how to launch the job's attempts. Its leases then need not repeat that."""
    leased = LeasedJob(
        job_id=job.work.job_id,
        resources_milli=job.needs.resources_milli,
        launch=job.work.launch,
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
    address = executor.address
    batch.publish(LEASES, f"{address}/{key}", value, route=address)


def placement_key(executor: Executor, attempt: AttemptId) -> str:
    return f"{attempt}/{executor.address}"


def _revoke_one(
    state: State,
    executor: Executor,
    placement: Placement,
    stop_as: StopState,
    cause: str,
    batch: Batch,
) -> None:
    state.changing_pool(executor.record.pool).mark_leaving(placement)
    placement.record.stop_as = stop_as
    placement.record.stop_cause = cause
    batch.put(placement_key(executor, placement.attempt), placement.record)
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
