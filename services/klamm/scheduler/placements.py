"""The life of an attempt on a node: leased, perhaps revoked, then gone.

A node's use is the sum of its placements. A placement goes only when its executor reports the
attempt gone, or is lost, so room is never given away while a process may still take it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from klamm.runtime.core import RESCHEDULER, Batch
from klamm.scheduler.executors import Executor
from klamm.scheduler.nodes import Host
from klamm.scheduler.pool import Pool, PostedJob
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import AttemptId, End, Lease, LeasedJob, Present, Start
from klamm_schemas.private.records import Placement

_RETURNED_DELAY_MS = 5000
"""After a lease that a node could not start, or a lone sick node would be tried without pause."""


class Placements:
    def __init__(self) -> None:
        self.jobs: dict[str, PostedJob] = {}
        self._pools: dict[str, Pool] = {}
        self.changed_pools: dict[str, Pool] = {}

    def pool(self, name: str) -> Pool:
        """A pool, for changing: it gets a pass at the end of the step."""
        if name not in self._pools:
            self._pools[name] = Pool(name)
        self.changed_pools[name] = self._pools[name]
        return self._pools[name]

    def track(self, executor: Executor, attempt: AttemptId, placement: Placement) -> None:
        executor.placements[attempt] = placement
        self._charge(executor, placement, 1)
        if not placement.stray:
            self.jobs[attempt.uid].leased[attempt.index] = (attempt.number, executor.address)
            executor.leases_by_job[attempt.uid] += 1

    def _charge(self, executor: Executor, placement: Placement, attempts: int) -> None:
        pool, key = self.pool(executor.record.pool), (executor.record.name, placement.node)
        pool.nodes.charge(key, placement.resources_milli, attempts)
        if attempts < 0:
            pool.freed(key)

    def list_nodes(self, executor: Executor) -> None:
        pool = self.pool(executor.record.pool)
        for node in executor.open_nodes:
            pool.nodes.add(Host(executor.record.name, node))
        for placement in executor.placements.values():
            self._charge(executor, placement, 1)
        pool.nodes_changed()

    @contextmanager
    def relisting(self, executor: Executor) -> Iterator[None]:
        """For changing which of an executor's nodes are open."""
        pool = self.pool(executor.record.pool)
        for node in executor.open_nodes:
            pool.nodes.remove((executor.record.name, node.name))
        yield
        self.list_nodes(executor)

    def lease(self, executor: Executor, node: str, attempt: AttemptId, batch: Batch) -> None:
        resources = self.jobs[attempt.uid].work.needs.resources_milli
        if not executor.leases_by_job[attempt.uid]:
            self.describe_job(executor, attempt.uid, batch)
        lease = Lease(generation=executor.record.generation, node=node)
        executor.write_lease(str(attempt), lease, batch)
        placement = Placement(node=node, resources_milli=resources)
        self.track(executor, attempt, placement)
        batch.put(_key(executor, attempt), placement)

    def describe_job(self, executor: Executor, uid: str, batch: Batch) -> None:
        work = self.jobs[uid].work
        resources = work.needs.resources_milli
        leased = LeasedJob(job_id=work.job_id, resources_milli=resources, launch=work.launch)
        executor.write_lease(uid, leased, batch)

    def add_stray(self, executor: Executor, present: Present, batch: Batch) -> None:
        placement = Placement(
            node=present.node, resources_milli=present.resources_milli, stray=True
        )
        self.track(executor, present.attempt, placement)
        self.revoke(executor, present.attempt, "stopped", "it has no lease", batch)

    def revoke(
        self,
        executor: Executor,
        attempt: AttemptId,
        state: m.StopState,
        cause: str,
        batch: Batch,
    ) -> None:
        placement = executor.placements[attempt]
        if placement.stop_as is None:
            placement.stop_as, placement.stop_cause = state, cause
            batch.put(_key(executor, attempt), placement)
            executor.write_lease(str(attempt), None, batch)

    def start(self, executor: Executor, start: Start, batch: Batch) -> None:
        attempt = start.attempt
        placement = executor.placements.get(attempt)
        if placement is None or placement.stray or placement.started_at_ms is not None:
            return
        placement.started_at_ms = start.at_ms
        batch.put(_key(executor, attempt), placement)
        started = m.Started(*attempt, placement.node, start.at_ms)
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
        placement = executor.placements.pop(attempt, None)
        # Not `stopped`, which an executor also says of an attempt that it has never heard of.
        is_gone = placement.stray if placement else end.state == "lost"
        if is_gone and heard_at_ms is None and attempt.uid in self.jobs:
            batch.send(RESCHEDULER, self.jobs[attempt.uid].work.job_id, m.Gone(*attempt))
        if placement is None:
            return
        self._charge(executor, placement, -1)
        batch.delete(_key(executor, attempt))
        if placement.stop_as is None:
            executor.write_lease(str(attempt), None, batch)
        if placement.stray:
            return

        job = self.jobs[attempt.uid]
        del job.leased[attempt.index]
        executor.leases_by_job[attempt.uid] -= 1
        if not executor.leases_by_job[attempt.uid]:
            del executor.leases_by_job[attempt.uid]
            executor.write_lease(attempt.uid, None, batch)
        state, message = end.state, end.message
        if state == "stopped":
            # Only the scheduler knows why it stopped one. If it did not, the job is not at fault.
            state, message = placement.stop_as or "lost", placement.stop_cause or message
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
            end.at_ms,
            not_before_ms,
        )
        batch.send(RESCHEDULER, job.work.job_id, ended)


def _key(executor: Executor, attempt: AttemptId) -> str:
    return f"{attempt}/{executor.address}"
