"""Answers admission's question: would this job start if it had the quota, and who must go?"""

from collections import Counter
from typing import NamedTuple

from klamm.scheduler.policy import backfill, reservations
from klamm.scheduler.policy.clearing import Clearing, Spot
from klamm.scheduler.policy.preemption import VictimSearch
from klamm.scheduler.policy.shares import ShareSnapshot
from klamm.scheduler.state import State
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.proposals import Propose, Victims

_TOLERATED_DELAY_MS = 600_000


class Finding(NamedTuple):
    spots: list[Spot]
    """One for each attempt that would start."""
    loans: list[Hold]
    """What the lenders would keep."""
    until_ms: int | None = None
    """Until when the answer holds, if time alone can change it."""


def prove(proposal: Propose, line: Line, state: State, now_ms: int) -> Finding:
    """`line` has the proposed job alone."""
    if proposal.lenders:
        return _prove_loan(proposal, line, state, now_ms)
    if proposal.victims:
        return _prove_preemption(proposal, proposal.victims, line, state, now_ms)
    return Finding(_free_spots(proposal, line, state, now_ms), [])


def _free_spots(proposal: Propose, line: Line, state: State, now_ms: int) -> list[Spot]:
    nobody = Victims(chosen={}, permitted={})
    return Clearing(line, state, nobody, {}, now_ms).spots(proposal.attempts)


def _prove_loan(proposal: Propose, line: Line, state: State, now_ms: int) -> Finding:
    """The lenders cannot start while their quota is away, on whichever nodes the job runs."""
    if not any(state.pools[proposal.pool].nodes.with_room(line.shape.needs)):
        return Finding([], [])
    loans, starts_ms, is_refused = [], [], False
    for uid in proposal.lenders:
        lender = state.jobs.get(uid)
        if lender is None or not lender.demand.spans:
            return Finding([], [])
        pool = state.pools[lender.work.pool]
        if pool.holds.promised(lender):
            return Finding([], [])
        waited_ms = now_ms - lender.waiting_since_ms
        forecast, members = reservations.forecast(lender, pool, waited_ms, now_ms)
        loan = Hold("loan", lender, members, forecast=forecast._replace(is_for_loan=True))
        is_refused = is_refused or _is_bad_loan(loan, line, now_ms)
        loans.append(loan)
        starts_ms.append(int(forecast.start_ms))
    spots = [] if is_refused else _free_spots(proposal, line, state, now_ms)
    return Finding(spots, loans if spots else [], min(starts_ms))


def _is_bad_loan(loan: Hold, line: Line, now_ms: int) -> bool:
    """Until the lender has earned a reservation, only a job that is plainly too long is refused."""
    job = line.head
    if loan.binds(line):
        return backfill.would_delay(job, loan, now_ms)
    if job.demand.expected_ms is None or job.priority > loan.job.priority:
        return False
    return backfill.would_delay(job, loan, now_ms - _TOLERATED_DELAY_MS)


def _prove_preemption(
    proposal: Propose, victims: Victims, line: Line, state: State, now_ms: int
) -> Finding:
    """Admission's own victims stand if they make room, unless fewer would do."""
    with_chosen = Clearing(line, state, victims, victims.chosen, now_ms).spots(proposal.attempts)
    is_enough = len(with_chosen) == proposal.attempts
    if is_enough and not any(spot.victims for spot in with_chosen):
        return Finding(with_chosen, [])
    clearing = Clearing(line, state, victims, victims.permitted, now_ms)
    with_any = clearing.spots(proposal.attempts)
    if len(with_any) != len(with_chosen):
        spots = max(with_chosen, with_any, key=len)
    elif with_any:
        spots = with_any if _frees_the_quota(with_any, victims) else with_chosen
    elif victims.is_shortlist:
        # The rules for nodes would add victims, where a longer list may offer better ones.
        spots = []
    else:
        spots = _spots_by_the_rules_for_nodes(line, state.pools[proposal.pool], now_ms)
    return Finding(spots, [], clearing.retry_at_ms)


def _frees_the_quota(spots: list[Spot], victims: Victims) -> bool:
    """If they do not, admission would add its own to them."""
    freed: Counter[str] = Counter()
    for spot in spots:
        for placement in spot.victims:
            freed.update(dict(placement.record.resources_milli))
    return all(freed[name] >= amount for name, amount in victims.short_milli)


def _spots_by_the_rules_for_nodes(line: Line, pool: Pool, now_ms: int) -> list[Spot]:
    """Once it has quota, the job may make room by the scheduler's own rules."""
    if not line.queue.can_preempt:
        return []
    shares = ShareSnapshot(pool)
    preemption = VictimSearch(line, pool, shares, now_ms).best()
    if preemption is None:
        return []
    return [Spot(node, []) for node in preemption.members.elements()]
