"""What a failed attempt means, and how long its index waits before it runs again."""

from typing import NamedTuple

from klamm_schemas.job import FailureAction
from klamm_schemas.private.leases import EndCause
from klamm_schemas.private.progress import IndexRecord
from klamm_schemas.private.spec import Delays, Rules

MAX_LOSSES = 10
"""Of one index. Later ones count as failures, or a job that kills its nodes would never end."""


class Retry(NamedTuple):
    """When the index runs next, and what its history then holds."""

    due_at_ms: int
    delays_ms: tuple[int, ...]
    retried_at_ms: tuple[int, ...]


def action_for(rules: Rules, exit_code: int | None) -> FailureAction:
    if exit_code:
        for rule in rules.exit_rules:
            is_listed = exit_code in rule.exit_codes
            if is_listed != rule.inverted:
                return rule.action
    return "count"


def expected_causes(rules: Rules) -> tuple[EndCause, ...]:
    causes: tuple[EndCause, ...] = ("timeout",) if rules.requeues_on_timeout else ()
    return (*causes, "out_of_memory") if rules.memory_growth else causes


def may_retry(rules: Rules, history: IndexRecord, ended_at_ms: int) -> bool:
    """Whether an index, with its latest failure counted, is still within its own limits."""
    limit, delays = rules.backoff_limit_per_index, rules.delays
    if limit is not None and history.failures > limit:
        return False
    if delays.attempts is None:
        return True
    if delays.interval_ms is None:
        return history.failures <= delays.attempts
    recent = [at_ms for at_ms in history.retried_at_ms if ended_at_ms - at_ms < delays.interval_ms]
    return len(recent) < delays.attempts


def next_retry(delays: Delays, history: IndexRecord, ended_at_ms: int, *, counted: bool) -> Retry:
    earlier = history.delays_ms
    delay_ms = _next_delay_ms(delays, earlier)
    if delay_ms > delays.max_ms:
        # As in Nomad, an index that stayed up for longer than the longest delay starts over.
        if ended_at_ms - history.due_at_ms > delays.max_ms:
            delay_ms, earlier = delays.first_ms, ()
        else:
            delay_ms = delays.max_ms
    due_at_ms = ended_at_ms + delay_ms
    retried_at_ms = history.retried_at_ms
    if counted and delays.attempts and delays.interval_ms is not None:
        retried_at_ms = (*retried_at_ms, due_at_ms)[-delays.attempts :]
    return Retry(due_at_ms, (*earlier, delay_ms)[-2:], retried_at_ms)


def _next_delay_ms(delays: Delays, last_two_ms: tuple[int, ...]) -> int:
    if last_two_ms and delays.function == "exponential":
        return 2 * last_two_ms[-1]
    if last_two_ms and delays.function == "fibonacci":
        return sum(last_two_ms)
    return delays.first_ms
