"""The scheduler's core: takes the rescheduler's orders and the executors' reports, then places."""

from collections.abc import Mapping, Sequence
from itertools import islice

from klamm.runtime.core import RESCHEDULER, Batch, Clock, Record, Seat
from klamm.runtime.errors import InvariantError
from klamm.scheduler import maintenance, spans
from klamm.scheduler.executors import Executor, Roster
from klamm.scheduler.placements import Placements
from klamm.scheduler.pool import Pool, PostedJob
from klamm.scheduler.reports import Reports
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import AttemptId, Report, address_of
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


class Scheduler:
    def __init__(self, seat: Seat, node_timeout_ms: int = DEFAULT_NODE_TIMEOUT_MS) -> None:
        self._seat = seat
        self._roster = Roster(node_timeout_ms)
        self._placements = Placements()
        self._reports = Reports(self._roster, self._placements)
        self._jobs = self._placements.jobs

    def restore(self, records: Mapping[str, bytes]) -> None:
        executors = [decode(ExecutorRecord, v) for k, v in records.items() if k[0] == "~"]
        for record in sorted(executors, key=lambda record: record.lost_at_ms or 0):
            self._reports.restore(record)
        placed = []
        for key, value in records.items():
            uid, part = key.split("/", 1)
            if part == "work":
                demand = decode(Demand, records[f"{uid}/demand"])
                job = self._jobs[uid] = PostedJob(uid, decode(WorkRecord, value).work, demand)
                self._placements.pool(job.work.pool).enqueue(job)
            elif part != "demand" and not key.startswith(EXECUTOR_KEY):
                placed.append(key)
        for key in placed:
            uid, index, number, address = key.split("/", 3)
            attempt = AttemptId(uid, int(index), int(number))
            self._placements.track(
                self._executor(address), attempt, decode(Placement, records[key])
            )

    def step(self, messages: Sequence[m.Message], intake: Sequence[Record], clock: Clock) -> Batch:
        batch = Batch()
        for record in intake:
            try:
                self._reports.hear(self._read_report(record), batch, clock)
            except FormatError as error:
                batch.dead_letter(REPORTS, self._seat, record, str(error), clock.now_ms)
        for message in messages:
            match message:
                case m.Run():
                    self._run(message, batch)
                case m.Stop():
                    self._stop(message, batch)
                case m.Recall(uid):
                    if job := self._jobs.get(uid):
                        self._withdraw(job, [], job.demand.spans, batch)
                case m.Forget(uid):
                    self._forget(uid, batch)
                case m.NodeOrder():
                    maintenance.obey(message, self._roster, self._placements, batch, clock.now_ms)
                case _:
                    raise InvariantError(f"the scheduler was sent {message.type}")
        self._reports.notice_silence(clock, batch)

        changed = self._placements.changed_pools
        for name, pool in list(changed.items()):
            if self._pass(name, pool, batch):
                del changed[name]
        batch.wake_at_ms = clock.now_ms if changed else None
        return batch

    def _read_report(self, record: Record) -> Report:
        report = decode(Report, record.value or b"")
        names = [node.name for node in report.inventory.nodes] if report.inventory else []
        if not self._seat.owns(report.pool):
            raise FormatError(f"pool {report.pool} belongs to another partition")
        if len(set(names)) < len(names):
            raise FormatError("two of its nodes have the same name")
        return report

    def _run(self, run: m.Run, batch: Batch) -> None:
        job = self._jobs.get(run.uid)
        if job is None:
            if run.work is None:
                return
            demand = Demand(queue=run.queue, priority=run.priority)
            job = self._jobs[run.uid] = PostedJob(run.uid, run.work, demand)
            batch.put(f"{job.uid}/work", WorkRecord(work=run.work))
        job.demand.queue = run.queue
        job.demand.avoid |= run.avoid
        self._set_demand(job, sorted(job.demand.spans + run.spans), run.priority, batch)

    def _stop(self, stop: m.Stop, batch: Batch) -> None:
        job = self._jobs.get(stop.uid)
        if job is None:
            return
        self._withdraw(job, *spans.split(job.demand.spans, stop.indexes), batch)
        for index in stop.indexes:
            if index in job.leased:
                number, address = job.leased[index]
                attempt = AttemptId(job.uid, index, number)
                executor = self._executor(address)
                self._placements.revoke(executor, attempt, stop.state, stop.cause, batch)

    def _withdraw(
        self, job: PostedJob, kept: list[m.Span], taken: list[m.Span], batch: Batch
    ) -> None:
        if not taken:
            return
        for first, last, _ in taken if job.demand.avoid else ():
            for index in range(first, last + 1):
                job.demand.avoid.pop(index, None)
        batch.send(RESCHEDULER, job.work.job_id, m.Withdrawn(job.uid, taken))
        self._set_demand(job, kept, job.demand.priority, batch)

    def _forget(self, uid: str, batch: Batch) -> None:
        job = self._jobs.pop(uid, None)
        if job is None:
            return
        if job.leased or job.demand.spans:
            raise InvariantError(f"job {uid} was forgotten while it had live attempts")
        self._placements.pool(job.work.pool).dequeue(job)
        batch.delete(f"{uid}/work")
        batch.delete(f"{uid}/demand")

    def _pass(self, name: str, pool: Pool, batch: Batch) -> bool:
        """Returns whether it got through all that could be decided."""
        budget = _DECISIONS_PER_STEP
        for job, obstacle in islice(pool.reviews(), budget):
            self._review(job, obstacle, pool, batch)
            budget -= 1
        for job, host in islice(pool.matches(), budget):
            executor, node = host.key
            attempt = AttemptId(job.uid, *spans.take_first(job.demand.spans))
            self._placements.lease(self._executor(address_of(name, executor)), node, attempt, batch)
            job.demand.avoid.pop(attempt.index, None)
            batch.put(f"{job.uid}/demand", job.demand)
            if not job.demand.spans:
                pool.dequeue(job)
            budget -= 1
        return budget > 0

    def _review(self, job: PostedJob, obstacle: m.Wait | None, pool: Pool, batch: Batch) -> None:
        demand, job_id = job.demand, job.work.job_id
        if obstacle == demand.parked and not (obstacle and demand.spans):
            return
        if obstacle != demand.parked:
            demand.parked = obstacle
            batch.send(RESCHEDULER, job_id, m.Parked(job.uid, job.work.epoch, obstacle))
        if obstacle and demand.spans:
            batch.send(RESCHEDULER, job_id, m.Withdrawn(job.uid, demand.spans))
            demand.spans, demand.avoid = [], {}
        if not obstacle and not demand.spans:
            pool.dequeue(job)
        batch.put(f"{job.uid}/demand", demand)

    def _set_demand(
        self, job: PostedJob, wanted: list[m.Span], priority: int, batch: Batch
    ) -> None:
        pool = self._placements.pool(job.work.pool)
        pool.dequeue(job)
        job.demand.spans, job.demand.priority = wanted, priority
        pool.enqueue(job)
        batch.put(f"{job.uid}/demand", job.demand)

    def _executor(self, address: str) -> Executor:
        executor = self._roster.get(address)
        if executor is None:
            raise InvariantError(f"an attempt is placed on {address}, which is not registered")
        return executor
