"""Schedules one pool: it asks the policy for decisions, and carries them out."""

from collections.abc import Iterable
from itertools import islice

from klamm.runtime.core import Batch
from klamm.scheduler.handlers import leases, requests
from klamm.scheduler.policy import reservations
from klamm.scheduler.policy.cycle import Cycle, Decision, DropHold, Place, Preempt, keep_promises
from klamm.scheduler.policy.reservations import Reserve
from klamm.scheduler.state import State
from klamm.scheduler.state.pool import Pool

_DECISIONS_PER_STEP = 2000
"""The rest wait for the next step, so that no transaction grows without bound."""
_PREEMPTION_COST = 10
"""In decisions."""


def schedule(state: State, pool: Pool, batch: Batch) -> None:
    """The pool stays among the changed ones unless all that could be decided has been."""
    budget = _DECISIONS_PER_STEP
    for job, unschedulable in islice(pool.jobs_to_review(), budget):
        requests.set_unschedulable(state, job, unschedulable, batch)
        budget -= 1
    if not budget:
        return

    pool.wake_at_ms = None
    freed = pool.freed_nodes()
    pool.open_shapes_that_fit(freed)
    budget = _carry_out(state, pool, keep_promises(pool, freed), budget, batch)
    if budget <= 0:
        return
    pool.freed.clear()

    _update_reservations(pool)
    pool.update_index(batch.now_ms)
    cycle = Cycle(pool, batch.now_ms)
    budget = _carry_out(state, pool, cycle.decisions(), budget, batch)
    if budget > 0 and not cycle.has_moved_holds:
        del state.changed_pools[pool.name]


def _carry_out(
    state: State, pool: Pool, decisions: Iterable[Decision], budget: int, batch: Batch
) -> int:
    """Returns what is left of the budget."""
    for decision in decisions:
        match decision:
            case Place(job, assignments):
                leases.lease(state, job, assignments, batch)
                budget -= len(assignments)
            case Preempt(promise, victims):
                pool.add_hold(promise)
                for placement, cause in victims:
                    leases.revoke(state, placement, "preempted", cause, batch)
                budget -= _PREEMPTION_COST
            case Reserve(reservation, replaces):
                for hold in replaces:
                    pool.remove_hold(hold)
                pool.add_hold(reservation)
            case DropHold(hold):
                pool.remove_hold(hold)
        if budget <= 0:
            break
    return budget


def _update_reservations(pool: Pool) -> None:
    for line, reservation in list(pool.holds.reservations.items()):
        if line.ranks:
            reservation.job = line.head
            reservation.start_ms = reservations.start_ms_of(reservation)
        else:
            pool.remove_hold(reservation)
