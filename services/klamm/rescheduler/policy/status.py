"""A job's state, reason and message, as users see them. The first case that applies decides."""

from collections import defaultdict
from typing import NamedTuple

from klamm.model.routes import Route
from klamm.rescheduler.state.job import Job
from klamm_schemas.dependency import When
from klamm_schemas.durations import format_instant
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.progress import Claim, JobRecord
from klamm_schemas.status import JobState

_MOST_NAMED = 3
_AWAITED: dict[When, str] = {
    "succeeded": "{} to succeed",
    "finished": "{} to finish",
    "failed": "{} to fail",
    "index": "further indexes of {}",
}


class Status(NamedTuple):
    state: JobState
    reason: str = ""
    message: str = ""


def status_of(job: Job, route: Route | None) -> Status:
    record, outcome = job.record, job.record.outcome
    if outcome and job.is_finished:
        return Status(outcome.state, outcome.reason, outcome.message)
    if outcome or (record.suspended and job.live):
        goal = outcome.state if outcome else "suspended"
        message = f"waits for its attempts to stop, to be {goal}"
        return Status("running" if record.running else "queued", "Stopping", message)
    if record.suspended:
        return Status("suspended", "Suspended", "waits to be resumed")
    if record.running:
        return Status("running")
    wait = _why_queued(job, route)
    return Status("queued", wait.reason, wait.message)


def _why_queued(job: Job, route: Route | None) -> Wait:
    record, request = job.record, job.record.request
    if record.awaiting and job.awaits_whole_job:
        return _for_dependencies(job)
    if record.not_before_ms:
        return Wait("WaitingForTime", f"waits until {format_instant(record.not_before_ms)}")
    if route is None:
        return Wait("QueueNotFound", f"waits for queue {record.queue}, which does not exist")
    if record.awaited_class:
        message = f"waits for priority class {record.awaited_class}, which does not exist"
        return Wait("PriorityClassNotFound", message)
    if not route.takes(job.spec.namespace):
        message = f"waits for queue {route.queue} to take jobs of namespace "
        return Wait("NamespaceNotAllowed", message + (job.spec.namespace or "default"))
    if stuck := record.stuck:
        message = f"waits for index {stuck.index} to start on {stuck.node}: {stuck.cause}"
        return Wait("Starting", message)
    if request and request.unschedulable:
        return request.unschedulable
    if request and job.live:
        return Wait("WaitingForNode", f"waits for room in pool {request.pool}")
    if record.claim:
        return _why_no_quota(record, record.claim, route)
    if record.parallelism and (follow_up := job.next_follow_up):
        due_at = format_instant(follow_up.due_at_ms)
        return Wait("BackingOff", f"index {follow_up.index} runs again at {due_at}")
    if record.parallelism and record.awaiting:
        return _for_dependencies(job)
    return Wait("NoParallelism", "waits for a parallelism above 0")


def _for_dependencies(job: Job) -> Wait:
    awaiting, conditions = job.record.awaiting, dict(job.spec.conditions)
    by_condition: dict[When, list[str]] = defaultdict(list)
    for parent_id in awaiting[:_MOST_NAMED]:
        by_condition[conditions.get(parent_id, "succeeded")].append(parent_id)
    if len(awaiting) > _MOST_NAMED:
        *_, last = by_condition.values()
        last[-1] += f" and {len(awaiting) - _MOST_NAMED} more"
    parts = (_AWAITED[when].format(", ".join(ids)) for when, ids in by_condition.items())
    return Wait("WaitingForDependency", f"waits for {', and for '.join(parts)}")


def _why_no_quota(record: JobRecord, claim: Claim, route: Route) -> Wait:
    if claim.wait is None and not claim.answered:
        # Every job passes through this, and an older `klamm wait` would print a new reason.
        reason = "WaitingForQuota" if route.has_limits else ""
        return Wait(reason, f"waits for admission to answer for queue {claim.queue}")
    if claim.wait is None:
        return Wait("WaitingForQuota", f"waits for quota in queue {claim.queue}")
    if claim.wait.reason == "NoFlavorFits":
        # The job itself excluded those flavors, and knows better why.
        waits = [watch.unschedulable for watch in record.node_watches if watch.unschedulable]
        if waits:
            return Wait(waits[0].reason, "; ".join(wait.message for wait in waits[:_MOST_NAMED]))
    return claim.wait
