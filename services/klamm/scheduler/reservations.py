"""Keeps nodes for a job that others are passing, so that smaller ones cannot starve it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from klamm.scheduler.holds import NEVER, Hold
from klamm.scheduler.nodes import Host
from klamm.scheduler.pool import Pool
from klamm.scheduler.tenants import Line
from klamm_schemas.private.spec import Amounts

_MOST_RESERVATIONS = 8
_NODES_CONSIDERED = 64
_PATIENCE_MS = 600_000
_MOST_DOUBLINGS = 3

_Opening = tuple[float, int, Host]
"""For one attempt: by when it is sure to fit, how many must end before, and where."""


def reserve(line: Line, pool: Pool, now_ms: int) -> bool:
    """Returns whether anything is now held that was not.

    Of the jobs that could use the same nodes, one has a reservation. It keeps that until it starts,
    unless a higher priority wants it. If nobody knows when the nodes will be free, an attempt there
    may run for weeks, so twice as many are reserved every so often.
    """
    holds, job = pool.holds, line.head
    if held := holds.reservations.get(line):
        doublings = min((now_ms - held.made_at_ms) // _PATIENCE_MS, _MOST_DOUBLINGS)
        if held.start_ms != NEVER or doublings <= held.doublings:
            return False
        rivals, made_at_ms = [held], held.made_at_ms
    else:
        rivals = [
            other
            for other in holds.reservations.values()
            if any(host.fault(line.shape.needs) is None for host in other.members)
        ]
        if any(other.job.demand.priority >= job.demand.priority for other in rivals):
            return False
        if len(holds.reservations) - len(rivals) >= _MOST_RESERVATIONS:
            return False
        doublings, made_at_ms = 0, now_ms
    if not (plan := _plan(line, pool, job.members << doublings)):
        return False
    for other in rivals:
        holds.remove(other)
    members, start_ms = Counter(host for *_, host in plan), plan[job.members - 1][0]
    holds.add(Hold("reservation", job, members, line, start_ms, made_at_ms, doublings))
    return True


def review(pool: Pool) -> None:
    """Attempts may have ended early, or come to the nodes at a higher priority."""
    for line, hold in list(pool.holds.reservations.items()):
        if not line.ranks:
            pool.holds.remove(hold)
            continue
        hold.job, resources = line.head, line.shape.needs.resources_milli
        found = (islice(_openings(host, resources), n) for host, n in hold.members.items())
        openings = _soonest(opening for of_host in found for opening in of_host)
        hold.start_ms = (
            openings[hold.job.members - 1][0] if openings[hold.job.members - 1 :] else NEVER
        )


def _plan(line: Line, pool: Pool, wanted: int) -> list[_Opening]:
    """The nodes that are sure to have room first, or else that have the fewest attempts to lose."""
    needs, members = line.shape.needs, line.head.members
    hosts = pool.nodes.emptiest(needs)
    domains: dict[str, list[_Opening]] = defaultdict(list)
    for host in hosts if needs.gang else islice(hosts, _NODES_CONSIDERED):
        domains[host.domain(needs)] += islice(_openings(host, needs.resources_milli), members)
    plans = (_soonest(found)[:wanted] for found in domains.values() if len(found) >= members)
    return min(plans, key=lambda plan: plan[members - 1][:2], default=[])


def _soonest(openings: Iterable[_Opening]) -> list[_Opening]:
    return sorted(openings, key=lambda opening: opening[:2])


def _openings(host: Host, resources_milli: Amounts) -> Iterator[_Opening]:
    room, at_ms = host.room.copy(), 0.0
    occupants = sorted(host.occupants.values(), key=lambda occupant: occupant.until_ms)
    for ended in range(len(occupants) + 1):
        while room.try_take(resources_milli, 1):
            yield at_ms, ended, host
        for occupant in occupants[ended : ended + 1]:
            room.take(occupant.placement.resources_milli, occupant.placement.gpus, -1)
            at_ms = occupant.until_ms
