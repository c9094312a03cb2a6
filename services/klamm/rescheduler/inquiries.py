"""Answers `explain`, after asking admission and the scheduler for what only they know."""

from msgspec.structs import replace

from klamm.rescheduler.job import TrackedJob
from klamm.runtime.core import ADMISSION, SCHEDULER, Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Explained
from klamm_schemas.explanation import Explanation
from klamm_schemas.private.messages import Inquiry
from klamm_schemas.topics import EVENTS


def begin(job: TrackedJob, request_id: str | None, batch: Batch, now_ms: int) -> None:
    record = job.record
    explanation = Explanation(
        id=record.job_id,
        uid=record.uid,
        queue=record.queue,
        priority=record.priority,
        state=record.state,
        reason=record.reason,
        message=record.message,
        preempted=record.preempted,
    )
    inquiry = Inquiry(explanation, request_id, record.posting.pool if record.posting else None)
    if record.claim:
        batch.send(ADMISSION, record.claim.root, inquiry)
    else:
        pass_on(inquiry, batch, now_ms)


def pass_on(inquiry: Inquiry, batch: Batch, now_ms: int) -> None:
    explanation = inquiry.explanation
    if inquiry.pool is not None:
        batch.send(SCHEDULER, inquiry.pool, replace(inquiry, pool=None))
        return
    event = Explained(
        job_id=explanation.id,
        time=format_instant(now_ms),
        queue=explanation.queue,
        request_id=inquiry.request_id,
        explanation=explanation,
    )
    batch.publish(EVENTS, explanation.id, event)
