"""What users' commands do to a job. Each acts at once, and gets one result event.

`lifecycle.TRANSITIONS` says in which phases each is accepted.
"""

from typing import Literal

from klamm.model.definitions import Definitions
from klamm.rescheduler import lifecycle
from klamm.rescheduler.handlers import results
from klamm.rescheduler.handlers.events import emit
from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import Batch
from klamm_schemas.events import Acknowledged, Deleted, Event, Rejected
from klamm_schemas.labels import why_too_heavy
from klamm_schemas.private.messages import Order
from klamm_schemas.private.progress import chunks_of

_RESULTS: dict[str, Literal["cancelling", "deleting", "suspended", "resumed", "retried"]] = {
    "cancel": "cancelling",
    "delete": "deleting",
    "suspend": "suspended",
    "resume": "resumed",
    "retry": "retried",
}


def on_order(state: State, order: Order, batch: Batch) -> None:
    job = state.jobs.get(order.uid or "")
    if job is None:
        return
    state.changed[job.record.uid] = job
    if order.verb == "explain":
        state.to_explain.append((job, order.request_id))
        return

    phase = lifecycle.apply(job.record, order.verb, batch.now_ms)
    if phase is lifecycle.DELETED:
        delete(state, job, batch, order.request_id)
        return
    if phase is None:
        result = _too_late(job)
    elif order.verb == "update":
        result = _update(job, order, state.definitions)
    else:
        if order.verb == "retry" and job.indexes:
            job.indexes.hasten_follow_ups(batch.now_ms)
        result = Acknowledged(type=_RESULTS[order.verb])
    emit(job, result, batch, order.request_id)
    state.jobs.update(job)


def delete(state: State, job: Job, batch: Batch, request_id: str | None = None) -> None:
    """Remove a finished job and its records."""
    uid = job.record.uid
    emit(job, Deleted(), batch, request_id)
    state.changed.pop(uid, None)
    state.jobs.remove(job)
    batch.delete(f"{uid}/job")
    batch.delete(f"{uid}/plan")
    batch.delete(f"{uid}/spec")
    for number in chunks_of(job.record.next_index):
        batch.delete(f"{uid}/chunk/{number}")
    results.delete_all(job.record, batch)


def _too_late(job: Job) -> Event:
    record = job.record
    how = "has already ended" if job.is_finished else "is already ending"
    ending = record.outcome.state if record.outcome else record.state
    return Rejected(message=f"job {record.job_id} {how} as {ending}")


def _update(job: Job, order: Order, known: Definitions) -> Event:
    record = job.record
    name = known.resolve(order.queue, job.spec.namespace) if order.queue else record.queue
    priority = record.priority if order.priority is None else order.priority
    is_reranked = order.queue is not None or order.priority is not None
    if is_reranked and name in known.queues and (cause := known.queues[name].too_high(priority)):
        return Rejected(message=cause)
    # A timeout that its old queue has imposed is only lowered further.
    is_imposed = record.timeout_ms or job.spec.has_default_timeout
    own_timeout_ms = None if is_imposed else job.spec.timeout_ms
    is_moved = name != record.queue and name in known.queues
    if is_moved and (cause := known.queues[name].too_long(own_timeout_ms)):
        return Rejected(message=cause)
    if job.spec.needs.gang and order.parallelism not in (None, record.parallelism):
        return Rejected(message=f"job {record.job_id} is a gang, whose indexes all run at once")
    parallelism = order.parallelism or 0
    is_widened = parallelism > record.parallelism
    if is_widened and (cause := why_too_heavy(job.labels, job.spec.size, parallelism)):
        return Rejected(message=cause)
    if name != record.queue and record.running and not record.suspended:
        return Rejected(
            message=f"job {record.job_id} has running attempts, which are charged to queue "
            f"{record.queue}; suspend it, move it, then resume it"
        )
    if name != record.queue:
        previous = record.moved_from or record.queue
        record.moved_from = None if previous == name else previous
    record.queue = name
    record.priority = priority
    if order.priority is not None:
        record.awaited_class = None
    if order.parallelism is not None:
        record.parallelism = order.parallelism
    return Acknowledged(type="updated")
