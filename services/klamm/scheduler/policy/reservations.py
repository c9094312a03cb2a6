"""Keeps nodes for a job that others are passing, so that smaller ones cannot starve it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from klamm.scheduler.state.holds import NEVER, Hold
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.spec import Amounts

_MOST_RESERVATIONS = 8
_NODES_CONSIDERED = 64
_PATIENCE_MS = 600_000
_MOST_DOUBLINGS = 3


class Reserve(NamedTuple):
    """Make this reservation, in place of those others."""

    reservation: Hold
    replaces: list[Hold]


class _Opening(NamedTuple):
    """Room for one attempt, now or later."""

    at_ms: float
    """By when it is sure to be there."""
    after_ends: int
    """How many attempts must end first."""
    node: Node


def reserve(line: Line, pool: Pool, now_ms: int) -> Reserve | None:
    """The reservation that the line should now have, if it differs from what it has.

    Of the jobs that could use the same nodes, one has a reservation. It keeps that until it starts,
    unless a higher priority wants it. If nobody knows when the nodes will be free, an attempt there
    may run for weeks, so twice as many are reserved every so often.
    """
    reservations, job = pool.holds.reservations, line.head
    if held := reservations.get(line):
        doublings = min((now_ms - held.made_at_ms) // _PATIENCE_MS, _MOST_DOUBLINGS)
        if held.start_ms != NEVER or doublings <= held.doublings:
            return None
        replaces, made_at_ms = [held], held.made_at_ms
    else:
        replaces = [other for other in reservations.values() if _competes(line, other)]
        if any(other.job.priority >= job.priority for other in replaces):
            return None
        if len(reservations) - len(replaces) >= _MOST_RESERVATIONS:
            return None
        doublings, made_at_ms = 0, now_ms

    openings = _best_openings(line, pool, job.members * 2**doublings)
    if not openings:
        return None
    members = Counter(opening.node for opening in openings)
    start_ms = openings[job.members - 1].at_ms
    return Reserve(
        Hold("reservation", job, members, line, start_ms, made_at_ms, doublings), replaces
    )


def start_ms_of(reservation: Hold) -> float:
    """Attempts may have ended early, or come to its nodes at a higher priority."""
    job = reservation.job
    openings: list[_Opening] = []
    for node, count in reservation.members.items():
        openings += islice(_openings(node, job.needs.resources_milli), count)
    if len(openings) < job.members:
        return NEVER
    return _soonest(openings)[job.members - 1].at_ms


def _competes(line: Line, reservation: Hold) -> bool:
    return any(node.could_hold(line.shape.needs) for node in reservation.members)


def _best_openings(line: Line, pool: Pool, wanted: int) -> list[_Opening]:
    """On the nodes that are sure to have room first, or else have the fewest attempts to lose."""
    needs, members = line.shape.needs, line.head.members
    nodes = pool.nodes.that_could_hold(needs)
    if not needs.gang:
        nodes = islice(nodes, _NODES_CONSIDERED)
    by_domain: dict[str, list[_Opening]] = defaultdict(list)
    for node in nodes:
        by_domain[node.domain(needs)] += islice(_openings(node, needs.resources_milli), members)
    choices = [_soonest(found)[:wanted] for found in by_domain.values() if len(found) >= members]
    return min(choices, key=lambda openings: _delay(openings[members - 1]), default=[])


def _delay(opening: _Opening) -> tuple[float, int]:
    return opening.at_ms, opening.after_ends


def _soonest(openings: Iterable[_Opening]) -> list[_Opening]:
    return sorted(openings, key=_delay)


def _openings(node: Node, resources_milli: Amounts) -> Iterator[_Opening]:
    """Those that the node has now, then those that each end of an attempt would add."""
    room = node.room.copy()
    while room.try_take(resources_milli, 1):
        yield _Opening(0, 0, node)
    by_end = sorted(node.placements.values(), key=lambda placement: placement.until_ms)
    for ends, placement in enumerate(by_end, start=1):
        room.take(placement.record.resources_milli, placement.record.gpus, -1)
        while room.try_take(resources_milli, 1):
            yield _Opening(placement.until_ms, ends, node)
