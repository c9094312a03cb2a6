"""A job's side of the quota protocol.

The slots that a job uses must never exceed those that admission charges, even while messages
cross. Three rules keep that true:

- Asking for more opens a new epoch, so a grant that crossed a release cannot be taken for more
  than it is now worth.
- No request follows another before that one is answered. Otherwise a job whose demand changes
  faster than a round trip would only ever get stale grants.
- A release says how many grants the job has seen, so one that crossed a grant cannot undo it.

A queue that admits all has no quota to exceed. A job there takes its first slots without waiting
for an answer, which spares its start two transactions. Admission charges them afterwards, and
answers only if it has more to say.
"""

from klamm.model.routes import Route
from klamm.rescheduler import lifecycle
from klamm.rescheduler.handlers.events import Admitted, emit
from klamm.rescheduler.policy import demand
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import ADMISSION, SCHEDULER, Batch
from klamm.runtime.interning import interned
from klamm_schemas.events import Rejected
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Claim, Outcome


def on_answer(state: State, answer: m.Grant | m.Evict, batch: Batch) -> None:
    job = state.jobs.get(answer.uid)
    claim = job.record.claim if job and answer.epoch == job.record.epoch else None
    if job and claim:
        state.changed[answer.uid] = job
        _take(job, claim, answer, batch)


def _take(job: Job, claim: Claim, answer: m.Grant | m.Evict, batch: Batch) -> None:
    record = job.record
    if claim.queue == record.queue:
        record.moved_from = None
    held_before = claim.slots
    claim.answered = True
    claim.slots = min(answer.slots, claim.most)
    claim.flavors = answer.flavors
    claim.grants = answer.grants
    claim.wait = interned(answer.wait) if answer.wait else None
    if isinstance(answer, m.Grant):
        claim.eviction = None
    else:
        if claim.eviction is None:
            claim.kept = held_before
        claim.eviction = answer
        if record.request and job.live > max(record.running, claim.slots):
            # Attempts that only wait for a node are the cheapest to give up.
            batch.send(SCHEDULER, record.request.pool, m.Withdraw(record.uid))

    if claim.slots and not held_before and record.outcome is None:
        emit(job, Admitted(slots=claim.slots, flavors=claim.flavors), batch)
        if record.active_ms is None:
            batch.waits.append(("admitted", batch.now_ms - record.created_at_ms))
            lifecycle.note_first_admission(record, batch.now_ms)


def on_refuse(state: State, refuse: m.Refuse, batch: Batch) -> None:
    if job := state.jobs.get(refuse.uid):
        state.changed[refuse.uid] = job
        _leave_full_queue(job, refuse, batch)
        state.jobs.update(job)


def _leave_full_queue(job: Job, refuse: m.Refuse, batch: Batch) -> None:
    record = job.record
    if record.claim is None or refuse.epoch != record.epoch:
        return
    refused_queue = record.claim.queue
    record.claim = None
    if refused_queue != record.queue:
        # It has been moved on meanwhile, and asks there.
        return
    if record.moved_from is not None:
        record.queue, record.moved_from = record.moved_from, None
        emit(job, Rejected(message=f"{refuse.cause}; the job stays in queue {record.queue}"), batch)
    else:
        outcome = Outcome("failed", "QueueFull", refuse.cause)
        lifecycle.apply(record, "decided", batch.now_ms, outcome)


def ask(job: Job, route: Route, wanted: int, batch: Batch) -> None:
    """Ask for more slots, or on other terms, if the job needs that."""
    record, claim = job.record, job.record.claim
    most = max(wanted, job.live)
    least = min(most, demand.least_attempts(job))
    priority = route.priority(record.priority)
    excluded = tuple([watch.flavors for watch in record.node_watches])
    is_taken = claim is None and _may_take_slots(job, route)
    if claim is None:
        claim = record.claim = Claim(queue=route.queue, root=route.root, priority=0, most=0)
    else:
        has_new_terms = (least, priority, excluded) != (claim.least, claim.priority, claim.excluded)
        if not (claim.answered and (most > claim.most or has_new_terms)):
            return

    record.epoch += 1
    claim.answered = False
    claim.least = least
    claim.most = most
    claim.slots = min(claim.slots, most)
    claim.priority = priority
    claim.excluded = excluded
    request = m.Request(
        job_id=record.job_id,
        uid=record.uid,
        epoch=record.epoch,
        queue=claim.queue,
        priority=priority,
        arrival=record.arrival,
        needs=job.spec.needs,
        least=most if job.spec.needs.gang else least,
        most=most,
        left=_indexes_left(job),
        preemptible=job.spec.preemptible,
        excluded=excluded,
        expected_ms=job.expected_ms,
        runtime_ms=job.spec.rules.runtime_ms,
        was_admitted=record.active_ms is not None and record.moved_from is None,
        has_moved=record.moved_from is not None,
        user=record.user,
        is_taken=is_taken,
    )
    batch.send(ADMISSION, claim.root, request)
    if is_taken:
        _take(job, claim, request.taken_grant, batch)


def _may_take_slots(job: Job, route: Route) -> bool:
    record = job.record
    # A deadline of 0 passes as the job is admitted, and must be seen before anything starts.
    has_no_time = job.spec.rules.active_deadline_ms == 0
    return route.admits_all and not (record.node_watches or record.moved_from or has_no_time)


def release(job: Job, wanted: int, batch: Batch) -> None:
    """Release the slots that the job neither uses nor wants, and those that it was evicted from,
    each as its attempt ends."""
    record, claim = job.record, job.record.claim
    if claim is None:
        return
    live = job.live
    most = min(max(wanted, live), claim.most)
    is_evicted = claim.eviction is not None and claim.answered
    ends_eviction = is_evicted and live <= claim.slots
    advances_eviction = is_evicted and live < claim.kept
    has_idle_slots = live < claim.slots and claim.is_out_of_budget
    if not (most < claim.most or ends_eviction or advances_eviction or has_idle_slots):
        return

    claim.most = most
    claim.slots = min(claim.slots, live if has_idle_slots else most)
    # A grant may be on its way, so only these two keep fewer than `most`.
    claim.kept = max(claim.slots, live) if is_evicted or has_idle_slots else most
    left = _indexes_left(job)
    message = m.Release(
        record.uid, record.epoch, claim.kept, most, left, claim.grants, job.expected_ms
    )
    batch.send(ADMISSION, claim.root, message)
    if ends_eviction:
        claim.eviction = None
    if not most:
        record.claim = None


def _indexes_left(job: Job) -> int:
    """A gang starts no further index on a slot that it has."""
    return 0 if job.spec.needs.gang else job.remaining - job.uncleared
