"""The rescheduler asks for slots, and gives them back."""

from msgspec.structs import replace

from klamm.admission.handlers import grants, proposals
from klamm.admission.state import State
from klamm.admission.state.ranks import rank
from klamm.runtime.core import RESCHEDULER, Batch
from klamm_schemas.private import messages as m
from klamm_schemas.private.records import QuotaJob

_LONG_RUN_MS = 600_000
"""A job that has kept its slots for this long may preempt again as a new one may."""


def on_request(state: State, request: m.Request, batch: Batch) -> None:
    old = state.jobs.get(request.uid)
    if old is not None and old.epoch >= request.epoch:
        return
    needs = replace(request.needs, gang=0) if request.needs.gang else request.needs
    job = QuotaJob(
        job_id=request.job_id,
        uid=request.uid,
        epoch=request.epoch,
        queue=request.queue,
        resources_milli=needs.resources_milli,
        needs=needs,
        least=request.least,
        most=request.most,
        left=request.left,
        priority=request.priority,
        arrival=request.arrival,
        preemptible=request.preemptible,
        excluded=request.excluded,
        expected_ms=request.expected_ms,
        runtime_ms=request.runtime_ms,
        was_admitted=request.was_admitted,
        user=request.user,
    )
    if old is not None:
        _remove(state, old)
        if old.queue == job.queue:
            _carry_over(old, job)
    elif _needs_no_turn(state, job):
        grants.grant(job, job.most, batch.now_ms)
    elif request.is_taken:
        grants.grant(job, job.most, batch.now_ms)
        state.overtaken_queues.add(job.queue)
    state.add(job)
    state.to_answer[job.uid] = job
    if request.is_taken:
        state.taken[job.uid] = request.taken_grant
    if request.epoch == 1 or request.has_moved:
        state.newcomers.append(job.uid)


def on_release(state: State, release: m.Release, batch: Batch) -> None:
    job = state.jobs.get(release.uid)
    if job is None or job.epoch != release.epoch:
        return
    _remove(state, job)
    if not release.most:
        state.to_answer.pop(job.uid, None)
        batch.delete(state.key_of(job))
        return

    has_crossed_a_grant = release.grants != job.grants
    keep = release.most if has_crossed_a_grant else release.keep
    if job.slots and not keep:
        # It is back to waiting, and is told why.
        state.to_answer[job.uid] = job
        if batch.now_ms >= job.admitted_at_ms + _LONG_RUN_MS:
            job.preemptions = 0
    job.most = release.most
    job.least = min(job.least, release.most)
    job.left = release.left
    job.expected_ms = release.expected_ms
    _shrink(job, keep)
    state.add(job)
    batch.put(state.key_of(job), job)


def on_explain(state: State, explain: m.Explain, batch: Batch) -> None:
    """It is answered at the end of the step, when all is decided."""
    state.to_explain.append(explain)


def refuse_overflow(state: State, batch: Batch) -> None:
    """After the cycles: hold the step's newcomers to `max_queued_jobs`, the last in rank first."""
    newcomers = [state.jobs[uid] for uid in dict.fromkeys(state.newcomers) if uid in state.jobs]
    state.newcomers.clear()
    waiting = [job for job in newcomers if not (job.slots or job.promised or job.grants)]
    for job in sorted(waiting, key=rank, reverse=True):
        queue = state.trees.queues[job.queue]
        limit = queue.config.definition.max_queued_jobs if queue.config else None
        if limit is not None and queue.queued > limit and job.uid not in queue.proposing:
            state.remove(job)
            del state.to_answer[job.uid]
            batch.delete(state.key_of(job))
            cause = f"queue {job.queue} is full: its max_queued_jobs is {limit}"
            batch.send(RESCHEDULER, job.job_id, m.Refuse(job.uid, job.epoch, cause))


def _needs_no_turn(state: State, job: QuotaJob) -> bool:
    """Where no job can wait there is no order to keep, and a cycle would only cost time."""
    queue = state.trees.queue(job.queue)
    if queue.config is None or state.are_trees_outdated:
        return False
    return queue.config.route.admits_all and not (queue.lines or job.excluded)


def _remove(state: State, job: QuotaJob) -> None:
    """The job is about to change, so an answer about it would come too late."""
    queue = state.trees.queues[job.queue]
    if queue.config and job.uid in queue.proposing:
        proposals.close(queue.config.tree, job.uid)
    state.remove(job)


def _carry_over(old: QuotaJob, job: QuotaJob) -> None:
    """A new request in the same queue keeps what the job holds, and what it owes."""
    job.slots = old.slots
    job.flavors = old.flavors
    job.grants = old.grants
    job.admitted_at_ms = old.admitted_at_ms
    job.preemptions = old.preemptions
    job.evicted_to = old.evicted_to
    job.preempted_to = old.preempted_to
    job.cause = old.cause
    job.preempted_indexes = old.preempted_indexes
    job.prefers = old.prefers
    job.lent_until_ms = old.lent_until_ms
    if (job.priority, job.least, job.excluded) == (old.priority, old.least, old.excluded):
        job.promised = old.promised
    _shrink(job, job.most)


def _shrink(job: QuotaJob, keep: int) -> None:
    """This may be all that an eviction waits for."""
    job.slots = min(job.slots, keep)
    job.promised = min(job.promised, job.most - job.slots)
    if job.preempted_to is not None and job.slots <= job.preempted_to:
        job.preempted_to = None
        job.preempted_indexes = ()
    if job.evicted_to is not None and job.slots <= job.evicted_to:
        job.evicted_to = None
        job.cause = ""
