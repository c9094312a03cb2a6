"""When a job must be looked at again, though no message comes for it."""

from klamm.model.numbers import earliest
from klamm.model.routes import Route
from klamm.rescheduler.policy import demand
from klamm.rescheduler.state.job import Job

AT_ONCE = 0


def deadline_ms(job: Job) -> int | None:
    record, allowed_ms = job.record, job.spec.rules.active_deadline_ms
    if allowed_ms is None or record.active_since_ms is None or record.outcome:
        return None
    return record.active_since_ms + allowed_ms - (record.active_ms or 0)


def wake_at_ms(job: Job) -> int | None:
    record, ttl_ms = job.record, job.spec.rules.ttl_ms
    if record.finished_at_ms is not None:
        if record.deleting:
            return record.finished_at_ms
        return None if ttl_ms is None or record.expired else record.finished_at_ms + ttl_ms
    follow_up = job.next_follow_up
    follow_up_ms = follow_up.due_at_ms if follow_up else None
    preempt_at_ms = record.claim.preempt_at_ms if record.claim else None
    return earliest(deadline_ms(job), follow_up_ms, preempt_at_ms, record.not_before_ms)


def wake_at_ms_after_restore(job: Job, route: Route | None) -> int | None:
    if not job.is_finished and _may_have_missed_a_change(job, route):
        return AT_ONCE
    return wake_at_ms(job)


def _may_have_missed_a_change(job: Job, route: Route | None) -> bool:
    """A crash may have come between a change of the job's queue and the job's turn."""
    record, claim = job.record, job.record.claim
    if route is None or record.reason == "QueueNotFound" or record.node_watches:
        return True
    is_barred = not route.takes(job.spec.namespace)
    if record.awaited_class or is_barred or record.reason == "NamespaceNotAllowed":
        return True
    if demand.is_misplaced(job, route) or demand.can_try_other_flavors(job, route):
        return True
    return claim is not None and (
        claim.root != route.root
        or claim.priority != route.priority(record.priority)
        or claim.preempt_at_ms is not None
    )
