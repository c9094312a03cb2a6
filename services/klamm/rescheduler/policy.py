"""A job's rules, applied: what a failure means, how long a retry waits, and when it is over."""

from bisect import bisect_right

from klamm_schemas.job import FailureAction
from klamm_schemas.private.progress import IndexRecord, JobRecord, Outcome
from klamm_schemas.private.spec import Delays, Goal, JobSpec, Rules

MAX_LOSSES = 10
"""Of one index. Later ones count as failures, or a job that kills its nodes would never end."""


def action_for(rules: Rules, exit_code: int | None) -> FailureAction:
    for rule in rules.exit_rules:
        if exit_code and (exit_code in rule.exit_codes) != rule.inverted:
            return rule.action
    return "count"


def may_retry(rules: Rules, history: IndexRecord, ended_at_ms: int) -> bool:
    """Whether an index, with its latest failure counted, is still within its own limits."""
    limit, delays = rules.backoff_limit_per_index, rules.delays
    if limit is not None and history.failures > limit:
        return False
    if delays.attempts is None:
        return True
    if delays.interval_ms is None:
        return history.failures <= delays.attempts
    recent = sum(ended_at_ms - at_ms < delays.interval_ms for at_ms in history.retried_at_ms)
    return recent < delays.attempts


def schedule_retry(delays: Delays, history: IndexRecord, ended_at_ms: int, *, counted: bool) -> int:
    """Choose when the index runs next, and note it in its history."""
    earlier = history.delays_ms
    delay_ms = delays.first_ms
    if earlier and delays.function == "exponential":
        delay_ms = 2 * earlier[-1]
    elif earlier and delays.function == "fibonacci":
        delay_ms = sum(earlier)
    if delay_ms > delays.max_ms:
        # As in Nomad, an index that stayed up for longer than the longest delay starts over.
        starts_over = ended_at_ms - history.due_at_ms > delays.max_ms
        delay_ms, earlier = (delays.first_ms, ()) if starts_over else (delays.max_ms, earlier)
    due_at_ms = ended_at_ms + delay_ms
    history.delays_ms = (*earlier, delay_ms)[-2:]
    if counted and delays.attempts and delays.interval_ms is not None:
        history.retried_at_ms = (*history.retried_at_ms, due_at_ms)[-delays.attempts :]
    return due_at_ms


def counts_toward(goal: Goal, index: int) -> bool:
    position = bisect_right(goal.intervals, index, key=lambda interval: interval[0])
    return position > 0 and index <= goal.intervals[position - 1][1]


def verdict(job: JobRecord, spec: JobSpec, live: int) -> Outcome | None:
    """The first ending that applies, in the order of Kubernetes' Job controller."""
    rules, failed_indexes = spec.rules, job.failed_index_count
    if rules.backoff_limit is not None and job.failed > rules.backoff_limit:
        message = f"its failed attempts exceed the limit of {rules.backoff_limit}"
        return Outcome("failed", "BackoffLimitExceeded", message)
    if rules.max_failed_indexes is not None and failed_indexes > rules.max_failed_indexes:
        message = f"its failed indexes exceed the limit of {rules.max_failed_indexes}"
        return Outcome("failed", "MaxFailedIndexesExceeded", message)
    if rules.completion_mode == "work_queue" and job.succeeded:
        return None if live else Outcome("succeeded", "CompletionsReached", "")
    all_done = job.succeeded + failed_indexes == spec.size
    if all_done and failed_indexes:
        message = f"{failed_indexes} of {spec.size} indexes failed"
        return Outcome("failed", "FailedIndexes", message)
    for position, (goal, count) in enumerate(zip(rules.goals, job.goal_counts, strict=True)):
        if count >= goal.count:
            return Outcome("succeeded", "SuccessPolicy", f"it met success_policy[{position}]")
    if all_done:
        return Outcome("succeeded", "CompletionsReached", "")
    return None
