"""What the rescheduler asks for, and takes back, while its attempts have no node."""

from msgspec.structs import replace

from klamm.runtime.core import RESCHEDULER, Batch
from klamm.runtime.errors import InvariantError
from klamm.runtime.interning import interned
from klamm.scheduler import spans
from klamm.scheduler.jobs import PostedJob
from klamm.scheduler.placements import Placements
from klamm_schemas.private import messages as m
from klamm_schemas.private.records import Demand, WorkRecord


class Demands:
    def __init__(self, placements: Placements) -> None:
        self._placements = placements
        self._jobs = placements.jobs

    def add(self, uid: str, work: m.Work, demand: Demand) -> PostedJob:
        work = replace(work, pool=interned(work.pool), needs=interned(work.needs))
        demand.queue = interned(demand.queue)
        job = self._jobs[uid] = PostedJob(uid, work, demand)
        pool = self._placements.pool(work.pool)
        pool.packing.note(work.needs.resources_milli)
        pool.enqueue(job)
        return job

    def run(self, run: m.Run, batch: Batch, now_ms: int) -> None:
        job = self._jobs.get(run.uid)
        if job is None:
            if run.work is None:
                return
            job = self.add(run.uid, run.work, Demand(queue=run.queue, priority=run.priority))
            batch.put(f"{job.uid}/work", WorkRecord(work=run.work))
        job.demand.avoid |= run.avoid
        job.waiting_since_ms = job.waiting_since_ms if job.demand.spans else now_ms
        pool = self._placements.pool(job.work.pool)
        pool.set_demand(job, sorted(job.demand.spans + run.spans), run.queue, run.priority)
        batch.put(f"{job.uid}/demand", job.demand)

    def proceed(self, uid: str, pauses: int) -> None:
        if job := self._jobs.get(uid):
            self._placements.pool(job.work.pool).holds.end_pauses(job, pauses)

    def look_out(self, lookout: m.Lookout, batch: Batch) -> None:
        """It is kept as a parked job that never asks for an attempt."""
        job = self.add(lookout.key, lookout.work, Demand(queue="", priority=0, parked=lookout.wait))
        batch.put(f"{job.uid}/work", WorkRecord(work=job.work))
        batch.put(f"{job.uid}/demand", job.demand)

    def stop(self, stop: m.Stop, batch: Batch) -> None:
        if job := self._jobs.get(stop.uid):
            self._withdraw(job, *spans.split(job.demand.spans, stop.indexes), batch)
            for occupant in filter(None, map(job.leased.get, stop.indexes)):
                self._placements.revoke(occupant, stop.state, stop.cause, batch)

    def recall(self, uid: str, batch: Batch) -> None:
        if job := self._jobs.get(uid):
            self._withdraw(job, [], job.demand.spans, batch)

    def forget(self, uid: str, batch: Batch) -> None:
        job = self._jobs.pop(uid, None)
        if job is None:
            return
        if job.leased or job.demand.spans:
            raise InvariantError(f"job {uid} was forgotten while it had live attempts")
        pool = self._placements.pool(job.work.pool)
        pool.dequeue(job)
        pool.holds.end_pauses(job)
        batch.delete(f"{uid}/work")
        batch.delete(f"{uid}/demand")

    def review(self, job: PostedJob, obstacle: m.Wait | None, batch: Batch) -> None:
        demand, work = job.demand, job.work
        if obstacle != demand.parked:
            demand.parked = obstacle
            parked = m.Parked(m.uid_of_lookout(job.uid), work.posting, obstacle)
            batch.send(RESCHEDULER, work.job_id, parked)
            batch.put(f"{job.uid}/demand", demand)
        if obstacle:
            self._withdraw(job, [], demand.spans, batch)
        elif not demand.spans:
            self._placements.pool(work.pool).dequeue(job)

    def _withdraw(
        self, job: PostedJob, kept: list[m.Span], taken: list[m.Span], batch: Batch
    ) -> None:
        if not taken:
            return
        demand = job.demand
        for first, last, _ in taken if demand.avoid else ():
            for index in range(first, last + 1):
                demand.avoid.pop(index, None)
        batch.send(RESCHEDULER, job.work.job_id, m.Withdrawn(job.uid, taken))
        self._placements.pool(job.work.pool).set_demand(job, kept, demand.queue, demand.priority)
        batch.put(f"{job.uid}/demand", demand)
