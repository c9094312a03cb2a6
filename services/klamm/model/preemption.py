"""Who may preempt whom. Admission follows these rules for quota, and the scheduler for nodes.

| The victim is                 | The policy that decides | For quota    | For nodes             |
|-------------------------------|-------------------------|--------------|-----------------------|
| in the preemptor's queue      | `within_queue`          | what it says | a lower priority      |
| under the same root cohort    | `reclaim_within_cohort` | what it says | a lower priority (1)  |
| in a queue above fair share   | `for_fair_share`        | never        | no higher priority    |

(1) Under `any`, a queue that stays within its nominal quota also takes an equal priority from a
queue that borrows.

So the rules for nodes are the narrower: age does not count there, and a job of higher priority is
never a victim.

Three conditions hold besides:

- Another queue keeps what is within its nominal quota: see `quota.slots_within_nominal`.
- A preemptor that ends up borrowing needs `borrow_within_cohort` to take from another queue.
- The victim is `preemptible`, has had its queue's `min_runtime`, and is not about to end anyway.
"""

import math
from typing import Literal, Protocol

from klamm_schemas.queue import Preemption

Rule = Literal[
    "never", "lower_priority", "lower_or_newer_equal_priority", "lower_or_equal_priority", "any"
]

FAIR_SHARE_RULE: Rule = "lower_or_equal_priority"

_LONGEST_TO_END_MS = 60_000
_END_TO_BE_HEARD_MS = 1000


class Contender(Protocol):
    @property
    def priority(self) -> int: ...
    @property
    def arrival(self) -> int: ...


def can_preempt(policy: Preemption) -> bool:
    """Whether the queue's jobs may preempt anyone at all."""
    return (
        policy.for_fair_share
        or policy.within_queue != "never"
        or policy.reclaim_within_cohort != "never"
    )


def rule_for_quota(policy: Preemption, *, is_same_queue: bool, is_growing: bool = False) -> Rule:
    """A job that has slots takes no more from its equals, to which it may just have yielded."""
    rule = policy.within_queue if is_same_queue else policy.reclaim_within_cohort
    if is_growing and rule == "lower_or_newer_equal_priority":
        return "lower_priority"
    return rule


def rule_for_nodes(policy: Preemption, *, is_same_queue: bool, is_reclaiming: bool = False) -> Rule:
    """A preemptor is reclaiming if it stays within its nominal quota and the victim borrows."""
    rule = rule_for_quota(policy, is_same_queue=is_same_queue)
    if rule == "never":
        return "never"
    if rule == "any" and is_reclaiming:
        return "lower_or_equal_priority"
    return "lower_priority"


def highest_victim_priority(rule: Rule, priority: int) -> float:
    """No job above this can be a victim, so a search in order of priority may stop there."""
    match rule:
        case "never":
            return -math.inf
        case "lower_priority":
            return priority - 1
        case "lower_or_newer_equal_priority" | "lower_or_equal_priority":
            return priority
        case "any":
            return math.inf


def allows(rule: Rule, preemptor: Contender, victim: Contender) -> bool:
    if rule == "lower_or_newer_equal_priority" and victim.priority == preemptor.priority:
        return victim.arrival > preemptor.arrival
    return victim.priority <= highest_victim_priority(rule, preemptor.priority)


def can_preempt_while_borrowing(policy: Preemption) -> bool:
    return policy.borrow_within_cohort.policy != "never"


def allows_while_borrowing(policy: Preemption, preemptor: Contender, victim: Contender) -> bool:
    return policy.borrow_within_cohort.allows(preemptor.priority, victim.priority)


def nearly_done_until_ms(since_ms: int, expected_ms: int | None, now_ms: int) -> int | None:
    """Work within the last hundredth of its expected time is left to end, for a minute at most.

    Returns until when. None says that it is not nearly done, or has outlived its prediction.
    """
    if expected_ms is None:
        return None
    left_ms = since_ms + expected_ms - now_ms
    if 0 <= left_ms <= min(expected_ms // 100, _LONGEST_TO_END_MS):
        return now_ms + left_ms + _END_TO_BE_HEARD_MS
    return None


def protected_until_ms(since_ms: int, min_runtime_ms: int, now_ms: int) -> int | None:
    """When work that began at `since_ms` has had its `min_runtime`. None if it already has."""
    until_ms = since_ms + min_runtime_ms
    return until_ms if min_runtime_ms and until_ms > now_ms else None
