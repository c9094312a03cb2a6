"""A job's side of the quota protocol.

The slots that a job uses must never exceed those that admission charges, even while messages
cross. Three rules keep that true:

- Asking for more opens a new epoch, so a grant that crossed a release cannot be taken for more
  than it is now worth.
- No request follows another before that one is answered. Otherwise a job whose demand changes
  faster than a round trip would only ever get stale grants.
- A release says how many grants the job has seen, so one that crossed a grant cannot undo it.
"""

from klamm.model.routes import Route
from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import ADMISSION, SCHEDULER, Batch
from klamm.runtime.interning import interned
from klamm_schemas.events import Admitted
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Claim, Outcome


def on_answer(job: TrackedJob, answer: m.Grant | m.Evict, batch: Batch, now_ms: int) -> None:
    record, claim = job.record, job.record.claim
    if claim is None or answer.epoch != record.epoch:
        return
    held, claim.slots, claim.answered = claim.slots, min(answer.slots, claim.most), True
    claim.flavors, claim.grants = answer.flavors, answer.grants
    if isinstance(answer, m.Evict):
        claim.kept = claim.kept if claim.eviction else held
        claim.eviction, claim.wait = answer, None
        if record.posting and job.live > max(record.running, claim.slots):
            # Attempts that only wait for a node are the cheapest to give up.
            batch.send(SCHEDULER, record.posting.pool, m.Recall(record.uid))
    else:
        claim.eviction, claim.wait = None, answer.wait and interned(answer.wait)
    if claim.slots and not held and record.outcome is None:
        job.emit(Admitted(slots=claim.slots, flavors=claim.flavors), batch, now_ms)
        if record.active_ms is None:
            batch.waits.append(("admitted", now_ms - record.created_at_ms))
            record.active_ms = 0
            record.active_since_ms = None if record.suspended else now_ms


def on_refusal(job: TrackedJob, refusal: m.Refuse) -> None:
    record = job.record
    if record.claim and refusal.epoch == record.epoch:
        record.claim = None
        record.outcome = record.outcome or Outcome("failed", "QueueFull", refusal.cause)


def ask(job: TrackedJob, route: Route, wanted: int, batch: Batch) -> None:
    """Ask for more slots, or on other terms, if the job needs that."""
    record, claim = job.record, job.record.claim
    most, priority = max(wanted, job.live), route.priority(record.priority)
    shunned = tuple(lookout.flavors for lookout in record.lookouts)
    if claim is None:
        claim = record.claim = Claim(queue=route.queue, root=route.root, priority=0, most=0)
    elif not claim.answered or (
        most <= claim.most and (priority, shunned) == (claim.priority, claim.shunned)
    ):
        return
    record.epoch += 1
    claim.most, claim.priority, claim.shunned, claim.answered = most, priority, shunned, False
    claim.slots = min(claim.slots, most)
    request = m.Request(
        job_id=record.job_id,
        uid=record.uid,
        epoch=record.epoch,
        queue=claim.queue,
        priority=claim.priority,
        arrival=record.arrival,
        needs=job.spec.needs,
        least=most if job.spec.needs.gang else 1,
        most=most,
        left=_left(job),
        preemptible=job.spec.preemptible,
        shunned=shunned,
    )
    batch.send(ADMISSION, claim.root, request)


def give_back(job: TrackedJob, wanted: int, batch: Batch) -> None:
    """Release the slots that the job neither uses nor wants, and those that it was evicted from,
    each as its attempt ends."""
    record, claim = job.record, job.record.claim
    if claim is None:
        return
    most = min(max(wanted, job.live), claim.most)
    is_evicted = claim.eviction is not None and claim.answered
    confirms = is_evicted and job.live <= claim.slots
    if most == claim.most and not confirms and not (is_evicted and job.live < claim.kept):
        return
    claim.most, claim.slots = most, min(claim.slots, most)
    # A grant may be on its way, so only an eviction keeps fewer than `most`.
    claim.kept = max(claim.slots, job.live) if is_evicted else most
    release = m.Release(record.uid, record.epoch, claim.kept, most, _left(job), claim.grants)
    batch.send(ADMISSION, claim.root, release)
    if confirms:
        claim.eviction = None
    if not most:
        record.claim = None


def _left(job: TrackedJob) -> int:
    return 0 if job.spec.needs.gang else job.remaining
