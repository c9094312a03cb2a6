"""All that one scheduler partition knows: its pools, its jobs and its executors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from klamm.model.backfill import arrival_ms
from klamm.model.definitions import Definitions
from klamm.model.numbers import earliest
from klamm.model.timers import Timers
from klamm.runtime.interning import interned
from klamm.scheduler.state.executors import Executor, Executors
from klamm.scheduler.state.jobs import NO_ENTRIES, Job, NodeKey, Placement
from klamm.scheduler.state.loads import Loads
from klamm.scheduler.state.meters import Meters
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.quarantines import Quarantines
from klamm.scheduler.state.stored_holds import StoredHolds
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import AttemptId
from klamm_schemas.private.messages import Explain, Work
from klamm_schemas.private.past_use import PAST_USE_KEY, PastUseRecord
from klamm_schemas.private.records import (
    EXECUTOR_KEY,
    Demand,
    ExecutorRecord,
    PlacementRecord,
    WorkRecord,
)

_MANY_JOBS = 10_000
"""A job that comes after so many is likely to wait long."""


class State:
    def __init__(self, node_timeout_ms: int, *, is_metered: bool) -> None:
        self.definitions = Definitions()
        self.executors = Executors(node_timeout_ms)
        self.quarantines = Quarantines()
        self.drain_timers = Timers()
        """When the next node of each executor is drained, by its address."""
        self.jobs: dict[str, Job] = {}
        self.pools: dict[str, Pool] = {}
        self.changed_pools: dict[str, Pool] = {}
        """Those in which something may be left to decide."""
        self.stored_holds = StoredHolds(self.pools, self.jobs)
        self.loads = Loads()
        self.meters = Meters() if is_metered else None
        self.to_explain: list[Explain] = []

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.definitions.restore(records)
        self._restore_executors(records)
        if self.meters:
            self.meters.restore(records)
        placed: list[tuple[str, PlacementRecord]] = []
        for key, value in records.items():
            uid, part = key.split("/", 1)
            if uid.startswith("~") or part == "demand":
                continue
            if part == "work":
                demand = decode(Demand, records[f"{uid}/demand"])
                self.add_job(uid, decode(WorkRecord, value).work, demand)
            else:
                placed.append((key, decode(PlacementRecord, value)))
        for key, record in sorted(placed, key=lambda item: item[1].leased_at_ms):
            uid, index, number, address = key.split("/", 3)
            if record.stray and not self.executors.get(address):
                # The first release also stored strays whose uid has a slash in it.
                continue
            executor = self.executors.registered(address)
            self.add_placement(executor, AttemptId(uid, int(index), int(number)), record)
            if self.meters and not record.is_standby:
                self.meters.resume(executor.record.pool, record)
        for key, value in records.items():
            if key.startswith(PAST_USE_KEY):
                past_use = decode(PastUseRecord, value)
                self.changing_pool(past_use.pool).past_uses.restore(past_use)
        self.stored_holds.restore(records)
        self.loads.restored()

    def _restore_executors(self, records: Mapping[str, bytes]) -> None:
        stored = [
            decode(ExecutorRecord, value)
            for key, value in records.items()
            if key.startswith(EXECUTOR_KEY)
        ]
        for record in sorted(stored, key=lambda record: record.lost_at_ms or 0):
            executor = Executor(record)
            self.executors.note_news(executor, now_ms=0)
            self.quarantines.note(executor)
            self._add_nodes(executor)

    # Pools.

    def changing_pool(self, name: str) -> Pool:
        """The pool, for a caller that changes it. It is scheduled at the end of the step."""
        if name not in self.changed_pools:
            if name not in self.pools:
                self.pools[name] = Pool(name, self.definitions)
            self.changed_pools[name] = self.pools[name]
        return self.changed_pools[name]

    def pools_to_schedule(self, now_ms: int) -> list[Pool]:
        for name, pool in self.pools.items():
            if pool.wake_at_ms is not None and pool.wake_at_ms <= now_ms:
                self.changed_pools[name] = pool
        return list(self.changed_pools.values())

    def wake_at_ms(self, now_ms: int, at_the_latest_ms: int | None) -> int | None:
        if self.changed_pools:
            return now_ms
        return earliest(at_the_latest_ms, *(pool.wake_at_ms for pool in self.pools.values()))

    # Jobs and their placements.

    def add_job(self, uid: str, work: Work, demand: Demand) -> Job:
        demand.queue = interned(demand.queue)
        demand.spans = interned(demand.spans)
        demand.avoid = demand.avoid or NO_ENTRIES
        demand.failed_on = demand.failed_on or NO_ENTRIES
        job = self.jobs[uid] = Job(uid, work, demand)
        if len(self.jobs) > _MANY_JOBS:
            job.compress()
        if demand.least > 1:
            job.set_least(demand.least)
        pool = self.changing_pool(work.pool)
        pool.recent_shapes.note(work.needs.resources_milli)
        pool.enqueue(job)
        return job

    def add_placement(
        self, executor: Executor, attempt: AttemptId, record: PlacementRecord
    ) -> Placement:
        job = None if record.stray else self.jobs[attempt.uid]
        node, key = NodeKey(executor.record.name, record.node), f"{attempt}/{executor.address}"
        placement = Placement(attempt, record, node, job, key)
        if job:
            executor.leases_by_job[job.uid] = executor.leases_by_job.get(job.uid, 0) + 1
        if job and record.is_standby:
            job.standbys = job.standbys or {}
            job.standbys[attempt.index] = executor.standbys[attempt] = placement
            return placement
        executor.placements[attempt] = placement
        self.changing_pool(executor.record.pool).add_placement(placement)
        self.loads.add(executor.address, record)
        if job:
            job.placements = job.placements or {}
            job.placements[attempt.index] = placement
            # At least a moment after its arrival, which marks it as having had a node.
            job.leased_at_ms = max(record.leased_at_ms, arrival_ms(job.arrival) + 1)
        return placement

    def remove_placement(self, executor: Executor, placement: Placement) -> None:
        attempt, job = placement.attempt, placement.job
        if job:
            executor.leases_by_job[attempt.uid] -= 1
            if not executor.leases_by_job[attempt.uid]:
                del executor.leases_by_job[attempt.uid]
        if job and placement.record.is_standby:
            del job.standbys[attempt.index], executor.standbys[attempt]
            return
        del executor.placements[attempt]
        self.changing_pool(executor.record.pool).remove_placement(placement)
        self.loads.remove(executor.address, placement.record)
        if job:
            del job.placements[attempt.index]

    # Nodes.

    @contextmanager
    def changing_nodes(self, executor: Executor) -> Iterator[None]:
        """Within the block, the caller may change which of the executor's nodes are open, or when.

        Those that stay as they were keep their holds.
        """
        pool = self.changing_pool(executor.record.pool)
        before = executor.open_nodes
        yield
        after = {spec.name: spec for spec in executor.open_nodes}
        for spec in before:
            if after.get(spec.name) != spec:
                pool.remove_node(NodeKey(executor.record.name, spec.name))
        self._add_nodes(executor)

    def _add_nodes(self, executor: Executor) -> None:
        """Those of its open nodes that the pool lacks."""
        pool = self.changing_pool(executor.record.pool)
        pool.nodes_changed = True
        pool.drains.note(executor.record)
        next_drain_ms = min(executor.record.drains_at_ms.values(), default=None)
        self.drain_timers.set(executor.address, next_drain_ms)
        added = set()
        for spec in executor.open_nodes:
            key = NodeKey(executor.record.name, spec.name)
            if key not in pool.nodes.by_key:
                pool.nodes.add(Node(executor.record.name, spec))
                added.add(key)
        for placement in executor.placements.values():
            if placement.node in added:
                pool.nodes.add_placement(placement)
