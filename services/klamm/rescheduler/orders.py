"""What users' commands do to a job. Each acts at once, and gets one result event.

|         | queued or running        | suspended | ending or finished |
|---------|--------------------------|-----------|--------------------|
| cancel  | ends as cancelled        | the same  | rejected           |
| delete  | is cancelled, then goes  | the same  | goes               |
| suspend | stops, and keeps counts  | stays     | rejected           |
| resume  | stays                    | is queued | rejected           |
| retry   | its follow-ups are due   | the same  | rejected           |
| update  | changes                  | the same  | rejected           |
"""

from klamm.model.definitions import Definitions
from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import Batch
from klamm_schemas.events import Acknowledged, Event, Rejected
from klamm_schemas.private.messages import Order
from klamm_schemas.private.progress import Outcome


def obey(job: TrackedJob, order: Order, known: Definitions, batch: Batch, now_ms: int) -> Event:
    """Returns the result. Deleting a finished job is left to the caller."""
    record = job.record
    if order.verb == "delete":
        record.deleting = True
        record.outcome = record.outcome or Outcome("cancelled", "Deleted", "it was deleted")
        return Acknowledged(type="deleting")
    if record.outcome:
        how = "has already ended" if job.is_finished else "is already ending"
        return Rejected(message=f"job {record.job_id} {how} as {record.outcome.state}")

    match order.verb:
        case "cancel":
            record.outcome = Outcome("cancelled", "Cancelled", "")
            return Acknowledged(type="cancelling")
        case "suspend":
            record.suspended = True
            if record.active_since_ms is not None:
                record.active_ms = (record.active_ms or 0) + now_ms - record.active_since_ms
                record.active_since_ms = None
            return Acknowledged(type="suspended")
        case "resume":
            if record.suspended and record.active_ms is not None:
                record.active_since_ms = now_ms
            record.suspended = False
            return Acknowledged(type="resumed")
        case "retry":
            if job.indexes:
                job.indexes.hasten_follow_ups(now_ms, batch)
            return Acknowledged(type="retried")
        case _:
            return _update(job, order, known)


def _update(job: TrackedJob, order: Order, known: Definitions) -> Event:
    record = job.record
    name = known.resolve(order.queue, job.spec.namespace) if order.queue else record.queue
    priority = record.priority if order.priority is None else order.priority
    is_reranked = order.queue is not None or order.priority is not None
    if is_reranked and name in known.queues and (cause := known.queues[name].too_high(priority)):
        return Rejected(message=cause)
    if job.spec.needs.gang and order.parallelism not in (None, record.parallelism):
        return Rejected(message=f"job {record.job_id} is a gang, whose indexes all run at once")
    if name != record.queue and record.running and not record.suspended:
        return Rejected(
            message=f"job {record.job_id} has running attempts, which are charged to queue "
            f"{record.queue}; suspend it, move it, then resume it"
        )
    record.queue, record.priority = name, priority
    if order.parallelism is not None:
        record.parallelism = order.parallelism
    return Acknowledged(type="updated")
