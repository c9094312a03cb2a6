"""What the rescheduler asks of the scheduler, and what it takes back."""

from itertools import islice

from klamm.runtime.core import RESCHEDULER, Batch
from klamm.runtime.errors import InvariantError
from klamm.runtime.interning import interned
from klamm.scheduler.handlers import leases, proposals
from klamm.scheduler.state import State, spans
from klamm.scheduler.state.jobs import Job
from klamm_schemas.private import messages as m
from klamm_schemas.private.records import Demand, WorkRecord


def on_run(state: State, run: m.Run, batch: Batch) -> None:
    job = state.jobs.get(run.uid)
    if job is None:
        if run.work is None:
            return
        job = state.add_job(run.uid, run.work, Demand(queue=run.queue, priority=run.priority))
        batch.put(f"{job.uid}/work", WorkRecord(work=run.work))
    if run.avoid:
        job.demand.avoid = job.demand.avoid | run.avoid
    if run.failed_on:
        room = m.MOST_IN_FAILED_ON - len(job.demand.failed_on)
        job.demand.failed_on = job.demand.failed_on | dict(islice(run.failed_on.items(), room))
    job.demand.expected_ms = run.expected_ms
    pool = state.changing_pool(job.work.pool)
    pool.set_least(job, 1 if job.placements else run.least)
    wanted = tuple(sorted([*job.demand.spans, *run.spans]))
    # Most jobs ask for the same: the first attempt of their only index.
    pool.set_demand(job, interned(wanted) if len(wanted) == 1 else wanted, run.queue, run.priority)
    if job.uid in pool.holds.earmarks:
        proposals.take_up_earmarks(pool, job)
    batch.put(f"{job.uid}/demand", job.demand)


def on_stop(state: State, stop: m.Stop, batch: Batch) -> None:
    job = state.jobs.get(stop.uid)
    if job is None:
        return
    kept, taken = spans.split(job.demand.spans, stop.indexes)
    _withdraw(state, job, kept, taken, batch)
    for index in stop.indexes:
        if placement := job.placements.get(index) or job.standbys.get(index):
            leases.revoke(state, placement, stop.state, stop.cause, batch)


def on_withdraw(state: State, withdraw: m.Withdraw, batch: Batch) -> None:
    if job := state.jobs.get(withdraw.uid):
        _withdraw(state, job, (), job.demand.spans, batch)


def on_proceed(state: State, proceed: m.Proceed, batch: Batch) -> None:
    if job := state.jobs.get(proceed.uid):
        state.changing_pool(job.work.pool).end_pauses(job, proceed.pauses)


def on_forget(state: State, forget: m.Forget, batch: Batch) -> None:
    job = state.jobs.pop(forget.uid, None)
    if job is None:
        return
    if job.placements or job.standbys or job.demand.spans:
        raise InvariantError(f"job {job.uid} was forgotten while it had live attempts")
    pool = state.changing_pool(job.work.pool)
    pool.dequeue(job)
    pool.end_pauses(job)
    batch.delete(f"{job.uid}/work")
    batch.delete(f"{job.uid}/demand")


def on_watch_nodes(state: State, watch: m.WatchNodes, batch: Batch) -> None:
    """The watch is kept as an unschedulable job that never asks for an attempt."""
    demand = Demand(queue="", priority=0, unschedulable=watch.wait)
    job = state.add_job(watch.key, watch.work, demand)
    batch.put(f"{job.uid}/work", WorkRecord(work=watch.work))
    batch.put(f"{job.uid}/demand", job.demand)


def on_explain(state: State, explain: m.Explain, batch: Batch) -> None:
    """It is answered at the end of the step, when all is decided."""
    state.to_explain.append(explain)
    job = state.jobs.get(explain.explanation.uid)
    if job and state.pools[job.work.pool].shares.recount_at_ms is not None:
        # Past use has faded since the pool was last scheduled.
        state.changing_pool(job.work.pool)


def set_unschedulable(state: State, job: Job, wait: m.Wait | None, batch: Batch) -> None:
    """Tell the rescheduler if that has changed. An unschedulable job's attempts are withdrawn."""
    demand, work = job.demand, job.work
    if wait != demand.unschedulable:
        demand.unschedulable = wait
        news = m.Unschedulable(m.uid_of_node_watch(job.uid), work.request_number, wait)
        batch.send(RESCHEDULER, job.job_id, news)
        batch.put(f"{job.uid}/demand", demand)
    if wait:
        _withdraw(state, job, (), demand.spans, batch)
    elif not demand.spans:
        state.changing_pool(work.pool).dequeue(job)


def _withdraw(state: State, job: Job, kept: spans.Spans, taken: spans.Spans, batch: Batch) -> None:
    if not taken:
        return
    demand = job.demand
    if demand.avoid:
        for first, last, _ in taken:
            for index in range(first, last + 1):
                demand.avoid.pop(index, None)
                demand.failed_on.pop(index, None)
    batch.send(RESCHEDULER, job.job_id, m.Withdrawn(job.uid, list(taken)))
    state.changing_pool(job.work.pool).set_demand(job, kept, demand.queue, demand.priority)
    batch.put(f"{job.uid}/demand", demand)
