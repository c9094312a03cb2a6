"""Schedules one pool: it asks the policy for decisions, and carries them out."""

from collections.abc import Iterable
from itertools import islice

from klamm.runtime.core import Batch, Clock
from klamm.scheduler.handlers import leases, proposals, requests, standbys
from klamm.scheduler.policy.cycle import (
    Cycle,
    Decision,
    DropHold,
    Place,
    Preempt,
    Reserve,
    keep_promises,
)
from klamm.scheduler.state import State
from klamm.scheduler.state.pool import Pool

_DECISIONS_PER_STEP = 2000
"""The rest wait for the next step, so that no transaction grows without bound."""
_PREEMPTION_COST = 10
"""In decisions."""


def schedule(state: State, pool: Pool, clock: Clock, batch: Batch) -> None:
    """The pool stays among the changed ones unless all that could be decided has been."""
    pool.follow_drains(batch.now_ms)
    pool.update_shares(batch.now_ms)
    budget = _DECISIONS_PER_STEP
    for job, unschedulable in islice(pool.jobs_to_review(), budget):
        requests.set_unschedulable(state, job, unschedulable, batch)
        budget -= 1
    if not budget:
        return

    pool.wake_at_ms = pool.drains.next_change_ms
    freed = pool.freed_nodes()
    pool.open_shapes_that_fit(freed)
    proposals.expire_earmarks(pool, freed, clock)
    budget = _carry_out(state, pool, keep_promises(pool, freed), budget, batch)
    if budget <= 0:
        return
    pool.freed.clear()

    _drop_stale_reservations(pool)
    pool.update_index(batch.now_ms)
    pool.has_moved_jobs = False
    cycle = Cycle(pool, batch.now_ms)
    budget = _carry_out(state, pool, cycle.decisions(), budget, batch)
    if budget > 0 and not (cycle.has_moved_holds or pool.has_moved_jobs):
        standbys.top_up(state, pool, batch)
        del state.changed_pools[pool.name]


def store_holds(state: State, batch: Batch) -> None:
    for key, record in state.stored_holds.take_changes():
        if record is None:
            batch.delete(key)
        else:
            batch.put(key, record)


def _carry_out(
    state: State, pool: Pool, decisions: Iterable[Decision], budget: int, batch: Batch
) -> int:
    """Returns what is left of the budget."""
    for decision in decisions:
        match decision:
            case Place(job, assignments):
                if line := job.line:
                    line.served_at_ms = batch.now_ms
                    for cohort in line.queue.cohorts:
                        cohort.served_at_ms = batch.now_ms
                leases.lease(state, job, assignments, batch)
                budget -= len(assignments)
            case Preempt(promise, victims):
                pool.add_hold(promise)
                for placement, cause in victims:
                    leases.revoke(state, placement, "preempted", cause, batch)
                budget -= _PREEMPTION_COST
            case Reserve(reservations):
                for hold in list(pool.holds.reservations.values()):
                    pool.remove_hold(hold)
                for hold in reservations:
                    pool.add_hold(hold)
            case DropHold(hold):
                pool.remove_hold(hold)
        if budget <= 0:
            break
    return budget


def _drop_stale_reservations(pool: Pool) -> None:
    for line, reservation in list(pool.holds.reservations.items()):
        if not line.ranks or line.head is not reservation.job:
            pool.remove_hold(reservation)
            pool.replan_at_ms = 0
