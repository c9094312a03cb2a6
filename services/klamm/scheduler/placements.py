"""The life of an attempt on a node: leased, perhaps revoked, then gone.

A node's use is the sum of its placements. A placement goes only when its executor reports the
attempt gone, or is lost, so room is never given away while a process may still take it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

from klamm.model.definitions import Definitions
from klamm.runtime.core import RESCHEDULER, Batch
from klamm.scheduler import spans
from klamm.scheduler.executors import Executor, Roster
from klamm.scheduler.jobs import Occupant, PostedJob
from klamm.scheduler.loads import Loads
from klamm.scheduler.meters import Meters
from klamm.scheduler.nodes import Host
from klamm.scheduler.pool import Pool
from klamm.scheduler.seating import Seat
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import (
    AttemptId,
    End,
    Gang,
    Lease,
    LeasedJob,
    Present,
    Start,
    address_of,
)
from klamm_schemas.private.records import Placement

_RETURNED_DELAY_MS = 5000
"""After a lease that a node could not start, or a lone sick node would be tried without pause."""
_LEADER_PORTS = range(20_000, 30_000)
"""Below those that Linux hands out by itself."""


class Placements:
    def __init__(self, roster: Roster, definitions: Definitions, meters: Meters | None) -> None:
        self._roster = roster
        self._meters = meters
        self.loads = Loads()
        self._definitions = definitions
        self.jobs: dict[str, PostedJob] = {}
        self.pools: dict[str, Pool] = {}
        self.changed_pools: dict[str, Pool] = {}

    def pool(self, name: str) -> Pool:
        """A pool, for changing: it gets a pass at the end of the step."""
        if name not in self.pools:
            self.pools[name] = Pool(name, self._definitions)
        self.changed_pools[name] = self.pools[name]
        return self.pools[name]

    def track(self, executor: Executor, attempt: AttemptId, placement: Placement) -> Occupant:
        job = None if placement.stray else self.jobs[attempt.uid]
        occupant = Occupant(attempt, placement, (executor.record.name, placement.node), job)
        executor.occupants[attempt] = occupant
        self.pool(executor.record.pool).arrive(occupant)
        self.loads.add(executor.address, placement)
        if job:
            job.leased[attempt.index] = occupant
            executor.leases_by_job[attempt.uid] += 1
        return occupant

    def list_nodes(self, executor: Executor) -> None:
        pool = self.pool(executor.record.pool)
        pool.nodes_changed = True
        for node in executor.open_nodes:
            pool.nodes.add(Host(executor.record.name, node))
        for occupant in executor.occupants.values():
            pool.nodes.charge(occupant, 1)

    @contextmanager
    def relisting(self, executor: Executor) -> Iterator[None]:
        """For changing which of an executor's nodes are open."""
        pool = self.pool(executor.record.pool)
        for node in executor.open_nodes:
            pool.unlist_node((executor.record.name, node.name))
        yield
        self.list_nodes(executor)

    def lease(self, job: PostedJob, seats: list[Seat], batch: Batch, now_ms: int) -> None:
        """The job's first attempts that wait. A gang's are all leased in the one transaction."""
        pool, needs, gang = self.pool(job.work.pool), job.work.needs, None
        if needs.gang:
            leader = seats[0].host.node
            gang = Gang(needs.gang, leader.address or leader.name, _leader_port(job, pool))
        for host, gpus in seats:
            executor = self._roster.registered(address_of(pool.name, host.key[0]))
            attempt = AttemptId(job.uid, *spans.take_first(job.demand.spans))
            job.demand.avoid.pop(attempt.index, None)
            if not executor.leases_by_job[job.uid]:
                self.describe_job(executor, job.uid, batch)
            node, generation = host.node.name, executor.record.generation
            lease = Lease(generation=generation, node=node, gpus=gpus, gang=gang)
            executor.write_lease(str(attempt), lease, batch)
            placement = Placement(
                node=node,
                resources_milli=needs.resources_milli,
                gpus=gpus,
                leader_port=gang.leader_port if gang and not attempt.index else None,
                leased_at_ms=now_ms,
            )
            if self._meters:
                self._meters.begin(pool.name, job.demand.queue, placement, batch)
            self.track(executor, attempt, placement)
            batch.put(_key(executor, attempt), placement)
        batch.put(f"{job.uid}/demand", job.demand)
        pool.took(job)

    def describe_job(self, executor: Executor, uid: str, batch: Batch) -> None:
        job = self.jobs[uid]
        leased = LeasedJob(
            job_id=job.work.job_id,
            resources_milli=job.work.needs.resources_milli,
            launch=job.work.launch,
            queue=job.demand.queue,
        )
        executor.write_lease(uid, leased, batch)

    def add_stray(self, executor: Executor, present: Present, batch: Batch) -> None:
        placement = Placement(
            node=present.node,
            resources_milli=present.resources_milli,
            gpus=present.gpus,
            stray=True,
        )
        stray = self.track(executor, present.attempt, placement)
        self._revoke(executor, stray, "stopped", "it has no lease", batch)

    def revoke(self, occupant: Occupant, state: m.StopState, cause: str, batch: Batch) -> None:
        """With the rest of its gang. A stray was revoked when it was found."""
        if (job := occupant.job) and not occupant.is_leaving:
            for member in job.leased.values() if job.work.needs.gang else [occupant]:
                executor = self._roster.registered(address_of(job.work.pool, member.node[0]))
                self._revoke(executor, member, state, cause, batch)

    def _revoke(
        self, executor: Executor, occupant: Occupant, state: m.StopState, cause: str, batch: Batch
    ) -> None:
        self.pool(executor.record.pool).dismiss(occupant)
        occupant.placement.stop_as, occupant.placement.stop_cause = state, cause
        batch.put(_key(executor, occupant.attempt), occupant.placement)
        executor.write_lease(str(occupant.attempt), None, batch)

    def start(self, executor: Executor, start: Start, batch: Batch, now_ms: int) -> None:
        attempt = start.attempt
        occupant = executor.occupants.get(attempt)
        placement = occupant.placement if occupant else None
        if placement is None or placement.stray or placement.started_at_ms is not None:
            return
        # A node's clock that is ahead would shield its attempts from preemption for that long.
        placement.started_at_ms = min(start.at_ms, now_ms)
        batch.put(_key(executor, attempt), placement)
        started = m.Started(*attempt, placement.node, placement.started_at_ms)
        batch.send(RESCHEDULER, self.jobs[attempt.uid].work.job_id, started)

    def end(
        self,
        executor: Executor,
        end: End,
        batch: Batch,
        now_ms: int,
        heard_at_ms: int | None = None,
    ) -> None:
        """`heard_at_ms` is given if the executor has not said so, and the attempt may live on."""
        attempt = end.attempt
        occupant = executor.occupants.pop(attempt, None)
        # Not `stopped`, which an executor also says of an attempt that it has never heard of.
        is_gone = occupant.job is None if occupant else end.state == "lost"
        if is_gone and heard_at_ms is None and attempt.uid in self.jobs:
            batch.send(RESCHEDULER, self.jobs[attempt.uid].work.job_id, m.Gone(*attempt))
        if occupant is None:
            return
        placement, job = occupant.placement, occupant.job
        self.pool(executor.record.pool).depart(occupant)
        self.loads.remove(executor.address, placement, batch)
        if self._meters:
            self._meters.end(executor.record.pool, placement, end.at_ms, batch, now_ms)
        batch.delete(_key(executor, attempt))
        if placement.stop_as is None:
            executor.write_lease(str(attempt), None, batch)
        if job is None:
            return

        del job.leased[attempt.index]
        executor.leases_by_job[attempt.uid] -= 1
        if not executor.leases_by_job[attempt.uid]:
            del executor.leases_by_job[attempt.uid]
            executor.write_lease(attempt.uid, None, batch)
        state, message = end.state, end.message
        if state == "stopped":
            # Only the scheduler knows why it stopped one. If it did not, the job is not at fault.
            state, message = placement.stop_as or "lost", placement.stop_cause or message
        if job.work.needs.gang and job.leased and state != "succeeded":
            how = "failed" if state == "failed" else f"was {state}"
            cause = f"index {attempt.index} of its gang {how}"
            self.revoke(next(iter(job.leased.values())), "stopped", cause, batch)
        is_paused = state == "succeeded" and self.pool(job.work.pool).pause(job, occupant.node)
        not_before_ms = None
        if state == "lost" and job.work.fence_ms is not None and heard_at_ms is not None:
            not_before_ms = heard_at_ms + job.work.fence_ms
        elif state == "lost" and heard_at_ms is None and placement.started_at_ms is None:
            not_before_ms = now_ms + _RETURNED_DELAY_MS
        elif state == "lost" and job.work.fence_ms is not None:
            not_before_ms = now_ms
        ended = m.Ended(
            *attempt,
            placement.node,
            state,
            end.exit_code,
            message,
            placement.started_at_ms,
            min(end.at_ms, now_ms),
            not_before_ms,
            is_paused,
        )
        batch.send(RESCHEDULER, job.work.job_id, ended)


def _leader_port(job: PostedJob, pool: Pool) -> int:
    """Another for each run, so that no straggler of the last one finds the new leader."""
    first = crc32(f"{job.uid}/{job.demand.spans[0][2]}".encode())
    ports = (_LEADER_PORTS[(first + n) % len(_LEADER_PORTS)] for n in range(len(_LEADER_PORTS)))
    return next((port for port in ports if port not in pool.leader_ports), _LEADER_PORTS[0])


def _key(executor: Executor, attempt: AttemptId) -> str:
    return f"{attempt}/{executor.address}"
