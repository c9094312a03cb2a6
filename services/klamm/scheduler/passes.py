"""A pass over one pool: who is placed, who is preempted, and who gets the reservation."""

from collections.abc import Iterator
from typing import NamedTuple

from klamm.runtime.core import earliest
from klamm.scheduler.holds import Hold
from klamm.scheduler.jobs import Occupant, PostedJob
from klamm.scheduler.pool import Pool
from klamm.scheduler.preemption import Search
from klamm.scheduler.seating import Seat, seats_on
from klamm.scheduler.tenants import Line
from klamm.scheduler.turns import Turns

_LONG_SEARCH_NODES = 200
_REST_MS = 1000


class Place(NamedTuple):
    """The job's first attempts that wait, one for each seat."""

    job: PostedJob
    seats: list[Seat]


class Preempt(NamedTuple):
    victims: list[tuple[Occupant, str]]
    """Each with its cause."""


def decide(pool: Pool, now_ms: int) -> Iterator[Place | Preempt]:
    """The caller carries out each before it asks for the next, and may stop after any.

    It must have finished the reviews, so that no parked job stands in a line that can move.
    """
    holds, pool.wake_at_ms = pool.holds, None
    for host in pool.freed_hosts():
        for hold in list(holds.on.get(host, ())):
            yield from _keep(hold, pool) if hold.line is None else ()
    holds.review_reservation()
    may_preempt = any(tenant.preempts for tenant in pool.waiting.values())
    if not (pool.open or may_preempt):
        return

    turns, passed = Turns(pool), None
    for line in turns:
        seats = _seats(line, pool, now_ms)
        if seats and passed and _deserves_reservation(passed, pool):
            # Only now, since a pool that is simply full has nothing to reserve.
            holds.reserve(passed, pool.nodes)
            seats, passed = _seats(line, pool, now_ms), None
        if seats:
            _use_up_reservation(line, pool)
            yield Place(line.head, seats)
            turns.again()
        elif line.tenant.preempts and (found := _search(line, pool, now_ms)):
            _use_up_reservation(line, pool)
            hold, preempt = found
            pool.promise(hold)
            yield preempt
            yield from _keep(hold, pool)
            turns.again()
        elif not (pool.open or may_preempt):
            return
        else:
            passed = passed or line


def _keep(promise: Hold, pool: Pool) -> Iterator[Place]:
    """A promise is kept, or waits for its victims, or has lost its room to a higher priority."""
    job, resources = promise.job, promise.job.work.needs.resources_milli
    full = [host for host, n in promise.members.items() if host.room.copies(resources) < n]
    if not all(any(o.is_leaving for o in host.occupants.values()) for host in full) or not full:
        pool.revoke_promise(promise)
    if not full:
        yield Place(job, seats_on(promise.members, resources))


def _seats(line: Line, pool: Pool, now_ms: int) -> list[Seat] | None:
    seats = pool.seating.find(line, now_ms) if line.shape in pool.open else None
    if seats is None:
        pool.open.discard(line.shape)
    return seats


def _deserves_reservation(line: Line, pool: Pool) -> bool:
    """One that exists is kept until its job starts, unless a higher priority wants it."""
    held = pool.holds.reservation
    return held is None or held.job.demand.priority < line.head.demand.priority


def _use_up_reservation(line: Line, pool: Pool) -> None:
    if (held := pool.holds.reservation) and held.line is line:
        pool.holds.remove(held)


def _search(line: Line, pool: Pool, now_ms: int) -> tuple[Hold, Preempt] | None:
    if line.rests_until_ms > now_ms:
        pool.wake_at_ms = earliest(pool.wake_at_ms, line.rests_until_ms)
        return None
    search = Search(line, pool.tenants, pool.nodes, pool.holds, now_ms)
    plan = search.best(pool.leaving)
    if plan is None:
        line.rests_until_ms = now_ms + _REST_MS * (search.nodes_tried > _LONG_SEARCH_NODES)
        pool.wake_at_ms = earliest(pool.wake_at_ms, search.wake_at_ms)
        return None
    victims = [(o, search.cause(victim)) for victim in plan.victims for o in victim.occupants]
    return Hold(line.head, plan.members), Preempt(victims)
