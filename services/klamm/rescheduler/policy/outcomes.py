"""When a job is over, and as what."""

from bisect import bisect_right

from klamm.rescheduler.state.job import Job
from klamm_schemas.private.progress import Outcome
from klamm_schemas.private.spec import Goal
from klamm_schemas.status import DEPENDENCY_FAILED


def counts_toward(goal: Goal, index: int) -> bool:
    position = bisect_right(goal.intervals, index, key=lambda interval: interval[0])
    if not position:
        return False
    _, last = goal.intervals[position - 1]
    return index <= last


def outcome_of(job: Job) -> Outcome | None:
    """The first ending that applies, in the order of Kubernetes' Job controller."""
    record, rules = job.record, job.spec.rules
    failed_indexes = record.failed_index_count
    if rules.backoff_limit is not None and record.failed > rules.backoff_limit:
        message = f"its failed attempts exceed the limit of {rules.backoff_limit}"
        return Outcome("failed", "BackoffLimitExceeded", message)
    if rules.max_failed_indexes is not None and failed_indexes > rules.max_failed_indexes:
        message = f"its failed indexes exceed the limit of {rules.max_failed_indexes}"
        return Outcome("failed", "MaxFailedIndexesExceeded", message)
    if job.is_winding_down:
        return None if job.live else Outcome("succeeded", "CompletionsReached", "")
    all_done = not job.remaining
    if all_done and failed_indexes:
        message = f"{failed_indexes} of {job.spec.size} indexes failed"
        if failed_indexes == record.failed_by_dependency:
            parents = " or ".join(job.spec.index_parents)
            message += f", since the same indexes of {parents} did not succeed"
            return Outcome("failed", DEPENDENCY_FAILED, message)
        return Outcome("failed", "FailedIndexes", message)
    for position, (goal, count) in enumerate(zip(rules.goals, record.goal_counts, strict=True)):
        if count >= goal.count:
            return Outcome("succeeded", "SuccessPolicy", f"it met success_policy[{position}]")
    if all_done:
        return Outcome("succeeded", "CompletionsReached", "")
    return None
