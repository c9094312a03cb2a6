"""Answers `explain`, after asking admission and the scheduler for what only they know."""

from msgspec.structs import replace

from klamm.rescheduler.state import State
from klamm.rescheduler.state.job import Job
from klamm.runtime.core import ADMISSION, SCHEDULER, Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Explained
from klamm_schemas.explanation import Explanation
from klamm_schemas.private.messages import Explain
from klamm_schemas.private.records import EXPLANATION_KEY
from klamm_schemas.topics import CATALOG, EVENTS


def begin_all(state: State, batch: Batch) -> None:
    """At the end of the step, when each job's status is up to date."""
    for job, request_id in state.to_explain:
        record = job.record
        route = state.routes.get(record.queue)
        explanation = Explanation(
            id=record.job_id,
            uid=record.uid,
            queue=record.queue,
            priority=route.priority(record.priority) if route else record.priority,
            state=record.state,
            reason=record.reason,
            message=record.message,
            preempted=record.preempted,
            estimated_start_at=_due_at(job),
        )
        explain = Explain(explanation, request_id, record.request.pool if record.request else None)
        if record.claim:
            batch.send(ADMISSION, record.claim.root, explain)
        else:
            on_explain(state, explain, batch)
    state.to_explain.clear()


def _due_at(job: Job) -> str | None:
    if job.record.reason == "WaitingForTime" and job.record.not_before_ms:
        return format_instant(job.record.not_before_ms)
    if job.record.reason == "BackingOff" and job.indexes and (follow_up := job.indexes.next_due):
        return format_instant(follow_up.due_at_ms)
    return None


def on_explain(state: State, explain: Explain, batch: Batch) -> None:
    """It goes on to the scheduler if that has yet to be asked, and otherwise to the user."""
    explanation = explain.explanation
    if explain.pool is not None:
        batch.send(SCHEDULER, explain.pool, replace(explain, pool=None))
        return
    if (key := explain.request_id) and key.startswith(EXPLANATION_KEY):
        batch.publish(CATALOG, key, explanation)
        batch.publish(CATALOG, key, None)
        return
    event = Explained(
        job_id=explanation.id,
        time=format_instant(batch.now_ms),
        queue=explanation.queue,
        request_id=explain.request_id,
        explanation=explanation,
    )
    batch.publish(EVENTS, explanation.id, event)
