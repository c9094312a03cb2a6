"""A job's side of the quota protocol.

The slots that a job uses must never exceed those that admission charges, even while messages
cross. Three rules keep that true:

- Asking for more opens a new epoch, so a grant that crossed a release cannot be taken for more
  than it is now worth.
- No request follows another before that one is answered. Otherwise a job whose demand changes
  faster than a round trip would only ever get stale grants.
- An eviction is confirmed once, and not while an answer is due, which may repeat it.
"""

from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import ADMISSION, Batch
from klamm_schemas.events import Admitted
from klamm_schemas.private import messages as m
from klamm_schemas.private.progress import Claim
from klamm_schemas.queue import Queue


def on_answer(job: TrackedJob, answer: m.Grant | m.Evict, batch: Batch, now_ms: int) -> None:
    record, claim = job.record, job.record.claim
    if claim is None or answer.epoch != record.epoch:
        return
    held, claim.slots, claim.answered = claim.slots, min(answer.slots, claim.most), True
    if isinstance(answer, m.Evict):
        claim.eviction, claim.wait = answer, None
    else:
        claim.eviction, claim.wait = None, answer.wait
    if claim.slots and not held and record.outcome is None:
        job.emit(Admitted(slots=claim.slots), batch, now_ms)
        if record.active_ms is None:
            batch.waits.append(("admitted", now_ms - record.created_at_ms))
            record.active_ms = 0
            record.active_since_ms = None if record.suspended else now_ms


def ask(job: TrackedJob, queue: Queue, wanted: int, batch: Batch) -> None:
    """Ask for more slots, or at another priority, if the job needs that."""
    record, claim = job.record, job.record.claim
    most = max(wanted, job.live)
    if claim is None:
        claim = record.claim = Claim(queue=queue.name, root=queue.root, priority=0, most=0)
    elif not claim.answered or (most <= claim.most and record.priority == claim.priority):
        return
    record.epoch += 1
    claim.most, claim.priority, claim.answered = most, record.priority, False
    claim.slots = min(claim.slots, most)
    request = m.Request(
        job_id=record.job_id,
        uid=record.uid,
        epoch=record.epoch,
        queue=claim.queue,
        priority=claim.priority,
        arrival=record.arrival,
        resources_milli=job.plan.needs.resources_milli,
        least=1,
        most=most,
        preemptible=job.plan.preemptible,
    )
    batch.send(ADMISSION, claim.root, request)


def give_back(job: TrackedJob, wanted: int, batch: Batch) -> None:
    """Release the slots that the job neither uses nor wants, and confirm an eviction."""
    record, claim = job.record, job.record.claim
    if claim is None:
        return
    most = min(max(wanted, job.live), claim.most)
    confirms = claim.eviction is not None and claim.answered and job.live <= claim.slots
    if most == claim.most and not confirms:
        return
    claim.most, claim.slots = most, min(claim.slots, most)
    # A grant may be on its way, so only a confirmed eviction keeps fewer than `most`.
    keep = claim.slots if confirms else most
    batch.send(ADMISSION, claim.root, m.Release(record.uid, record.epoch, keep, most))
    if confirms:
        claim.eviction = None
    if not most:
        record.claim = None
