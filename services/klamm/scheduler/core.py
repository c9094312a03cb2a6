"""The scheduler's core: takes the rescheduler's orders and the executors' reports, then places."""

from collections.abc import Mapping, Sequence
from itertools import islice

from klamm.model.definitions import Definitions
from klamm.runtime.core import RESCHEDULER, Batch, Clock, PartitionId, Record, earliest
from klamm.runtime.errors import InvariantError
from klamm.scheduler import maintenance
from klamm.scheduler.demands import Demands
from klamm.scheduler.executors import Roster
from klamm.scheduler.findings import findings_of
from klamm.scheduler.meters import Meters
from klamm.scheduler.outlines import Outlines
from klamm.scheduler.passes import Pass, Place
from klamm.scheduler.placements import Placements
from klamm.scheduler.pool import Pool
from klamm.scheduler.reports import Reports
from klamm.scheduler.shares import Shares
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import AttemptId, Report
from klamm_schemas.private.records import (
    EXECUTOR_KEY,
    Demand,
    ExecutorRecord,
    Placement,
    WorkRecord,
)
from klamm_schemas.topics import REPORTS

DEFAULT_NODE_TIMEOUT_MS = 30_000
_DECISIONS_PER_STEP = 2000
_PREEMPTION_COST = 10
"""In decisions."""


class Scheduler:
    def __init__(
        self,
        partition: PartitionId,
        node_timeout_ms: int = DEFAULT_NODE_TIMEOUT_MS,
        *,
        is_metered: bool = False,
    ) -> None:
        self._partition = partition
        self._definitions = Definitions()
        self._roster = Roster(node_timeout_ms)
        self._meters = Meters() if is_metered else None
        self._placements = Placements(self._roster, self._definitions, self._meters)
        self._reports = Reports(self._roster, self._placements)
        self._demands = Demands(self._placements)
        self._shares = Shares(self._placements.pools)
        self._outlines = Outlines(self._placements.pools, partition.count)

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._definitions.restore(records)
        executors = [
            decode(ExecutorRecord, v) for k, v in records.items() if k.startswith(EXECUTOR_KEY)
        ]
        for record in sorted(executors, key=lambda record: record.lost_at_ms or 0):
            self._reports.restore(record)
        placed = []
        for key, value in records.items():
            uid, part = key.split("/", 1)
            if uid.startswith("~") or part == "demand":
                continue
            if part == "work":
                demand = decode(Demand, records[f"{uid}/demand"])
                self._demands.add(uid, decode(WorkRecord, value).work, demand)
            else:
                placed.append((key, decode(Placement, value)))
        if self._meters:
            self._meters.restore(records)
        for key, placement in sorted(placed, key=lambda item: item[1].leased_at_ms):
            uid, index, number, address = key.split("/", 3)
            attempt = AttemptId(uid, int(index), int(number))
            executor = self._roster.registered(address)
            self._placements.track(executor, attempt, placement)
            if self._meters:
                self._meters.resume(executor.record.pool, placement)
        self._shares.restored()
        self._placements.loads.restored()

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        batch, now_ms, placements = Batch(), clock.now_ms, self._placements
        for record in intake:
            try:
                self._reports.hear(self._read_report(record), batch, clock)
            except FormatError as error:
                batch.dead_letter(REPORTS, self._partition, record, str(error), now_ms)
        for message in messages:
            self._handle(message, batch, now_ms)
        self._reports.notice_silence(clock, batch)

        for name, pool in placements.pools.items():
            if pool.wake_at_ms is not None and pool.wake_at_ms <= now_ms:
                placements.pool(name)
        for name, pool in list(placements.changed_pools.items()):
            if pool.nodes_changed:
                self._outlines.changed.add(name)
            if self._pass(pool, batch, now_ms):
                del placements.changed_pools[name]
            self._shares.note(pool, batch)
        self._shares.publish(batch, now_ms)
        placements.loads.publish(batch, now_ms)
        self._outlines.send(batch, now_ms)
        for message in messages:
            if isinstance(message, m.Inquiry):
                self._explain(message, batch, now_ms)
        timers = [pool.wake_at_ms for pool in placements.pools.values()]
        timers += self._shares.due_ms, self._outlines.changed.due_ms, placements.loads.due_ms
        if self._meters:
            timers.append(self._meters.publish(batch, now_ms))
        batch.wake_at_ms = now_ms if placements.changed_pools else earliest(*timers)
        return batch

    def _handle(self, message: m.Message, batch: Batch, now_ms: int) -> None:
        match message:
            case m.Run():
                self._demands.run(message, batch, now_ms)
            case m.Stop():
                self._demands.stop(message, batch)
            case m.Recall(uid):
                self._demands.recall(uid, batch)
            case m.Forget(uid):
                self._demands.forget(uid, batch)
            case m.Proceed(uid, pauses):
                self._demands.proceed(uid, pauses)
            case m.Lookout():
                self._demands.look_out(message, batch)
            case m.NodeOrder():
                maintenance.obey(message, self._roster, self._placements, batch, now_ms)
            case m.Defined():
                self._redefine(message, batch)
            case m.Inquiry():
                pass
            case _:
                raise InvariantError(f"the scheduler was sent {message.type}")

    def _read_report(self, record: Record) -> Report:
        report = decode(Report, record.value or b"")
        names = [node.name for node in report.inventory.nodes] if report.inventory else []
        if not self._partition.owns(report.pool):
            raise FormatError(f"pool {report.pool} belongs to another partition")
        if len(set(names)) < len(names):
            raise FormatError("two of its nodes have the same name")
        return report

    def _redefine(self, change: m.Defined, batch: Batch) -> None:
        self._definitions.learn(change, batch)
        for name, pool in self._placements.pools.items():
            queues = list(pool.tenants) if change.kind == "cohort" else [change.name]
            for tenant in filter(None, map(pool.tenants.get, queues)):
                tenant.define(self._definitions)
                self._placements.pool(name).touched.add(tenant.name)

    def _pass(self, pool: Pool, batch: Batch, now_ms: int) -> bool:
        """Returns whether it got through all that could be decided."""
        budget = _DECISIONS_PER_STEP
        for job, obstacle in islice(pool.reviews(), budget):
            self._demands.review(job, obstacle, batch)
            budget -= 1
        decisions = Pass(pool, now_ms)
        for decision in decisions if budget else ():
            if isinstance(decision, Place):
                self._placements.lease(*decision, batch, now_ms)
                budget -= len(decision.seats)
            else:
                for occupant, cause in decision.victims:
                    self._placements.revoke(occupant, "preempted", cause, batch)
                budget -= _PREEMPTION_COST
            if budget <= 0:
                break
        return budget > 0 and not decisions.has_moved_holds

    def _explain(self, inquiry: m.Inquiry, batch: Batch, now_ms: int) -> None:
        explanation = inquiry.explanation
        if job := self._placements.jobs.get(explanation.uid):
            explanation.nodes = findings_of(job, self._placements.pools[job.work.pool], now_ms)
        batch.send(RESCHEDULER, explanation.id, inquiry)
