"""What it costs to preempt attempts."""

import math
from typing import NamedTuple

from klamm.model import preemption
from klamm.scheduler.state.jobs import Job, Placement
from klamm.scheduler.state.pool import Pool
from klamm_schemas.private.spec import Needs


class Victim(NamedTuple):
    """One attempt, or a whole gang."""

    job: Job
    placements: list[Placement]
    waste: float
    """The work that would be lost: milliseconds, times its share of the pool."""


class Cost(NamedTuple):
    """The least is the best: the lowest priority, then the fewest, then the least work lost."""

    highest_priority: float
    attempts: int
    waste: float


def victim_of(job: Job, placements: list[Placement], pool: Pool, now_ms: int) -> Victim:
    total = pool.nodes.total
    shares = (amount / total[name] for name, amount in job.needs.resources_milli if total[name])
    run_ms = sum(max(0, now_ms - placement.since_ms) for placement in placements)
    return Victim(job, placements, run_ms * max(shares, default=0))


def nearly_done_until_ms(job: Job, members: list[Placement], pool: Pool, now_ms: int) -> int | None:
    expected_ms = job.demand.expected_ms
    if expected_ms is None:
        expected_ms = pool.last_run_ms.get((job.demand.queue, job.needs))
    since_ms = max(member.since_ms for member in members)
    return preemption.nearly_done_until_ms(since_ms, expected_ms, now_ms)


def cost_of(victims: list[Victim]) -> Cost:
    return Cost(
        highest_priority=max((victim.job.priority for victim in victims), default=-math.inf),
        attempts=sum(len(victim.placements) for victim in victims),
        waste=sum(victim.waste for victim in victims),
    )


def largest_first(victims: list[Victim], needs: Needs) -> list[Victim]:
    """Within a priority, by how much of the needs one attempt frees. Equals keep their order."""

    def order(victim: Victim) -> tuple[int, float]:
        has = dict(victim.job.needs.resources_milli)
        freed = sum(min(1, has.get(name, 0) / amount) for name, amount in needs.resources_milli)
        return victim.job.priority, -freed

    return sorted(victims, key=order)
