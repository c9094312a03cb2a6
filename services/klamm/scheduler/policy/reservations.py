"""Keeps nodes for a job that others are passing, so that smaller ones cannot starve it.

Reservations are worked out afresh whenever room is wanted, at most once a second. So one moves if
other nodes come free first, and ends when it is no longer worth what it idles: see
`klamm.model.backfill`. Of the jobs that could use the same nodes, one has a reservation.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from klamm.model.backfill import MOST_CANDIDATES, UNKNOWN_RUN_TIME_MS, Forecast
from klamm.model.fit import Domain
from klamm.model.room import Room
from klamm.scheduler.policy import topology
from klamm.scheduler.state.holds import Hold
from klamm.scheduler.state.jobs import Job
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line, PoolQueue, Shape
from klamm_schemas.private.spec import Amounts, Needs

_NODES_CONSIDERED = 64


class _Opening(NamedTuple):
    """Room for one attempt, now or later."""

    at_ms: int
    after_ends: int
    """How many attempts must end first."""
    node: Node


def plan(pool: Pool, now_ms: int) -> list[Hold]:
    lines = [
        line
        for queue in pool.waiting.values()
        for line in queue.lines.values()
        if not line.shape.unschedulable
    ]
    large = _larger_than_another({line.shape for line in lines})
    lowest_priority = -max((line.ranks[0].negated_priority for line in lines), default=0)
    made: list[Hold] = []
    for line, is_above_share in _candidates(pool, [each for each in lines if each.shape in large]):
        if any(_competes(line, other) for other in made):
            continue
        hold = _reservation(line, pool, now_ms, is_above_share=is_above_share)
        if hold is None or hold.forecast is None:
            continue
        is_worth_it = hold.forecast.holds_back(hold.job.priority, lowest_priority)
        if is_worth_it or line.queue.is_strict:
            made.append(hold)
    return made


def forecast(job: Job, pool: Pool, waited_ms: int, now_ms: int) -> tuple[Forecast, Counter[Node]]:
    """When the job has room first, and where. There is no node if none could hold it."""
    openings = _best_openings(job, pool, now_ms)
    if not openings:
        return Forecast(now_ms, 0, {}), Counter()
    line = job.line
    held = pool.holds.reservations.get(line) if line else None
    if held and not job.needs.starts_together:
        # Fresh attempts are often expected to end too soon. Following them from node to node would
        # give up, again and again, the room that has come free.
        (node,) = held.members
        kept = list(islice(_openings(node, job.needs.resources_milli, now_ms), 1))
        if kept[0].after_ends < openings[0].after_ends:
            expected, members = _forecast_on(kept, job, waited_ms, now_ms)
            if expected.holds_back(job.priority, job.priority):
                return expected, members
    return _forecast_on(openings, job, waited_ms, now_ms)


def _forecast_on(
    openings: list[_Opening], job: Job, waited_ms: int, now_ms: int
) -> tuple[Forecast, Counter[Node]]:
    start_ms = max(opening.at_ms for opening in openings)
    members = Counter(opening.node for opening in openings)
    resources = job.needs.resources_milli
    idle_ms = sum(
        count * _idle_ms(node, resources, count, start_ms, now_ms)
        for node, count in members.items()
    )
    in_the_way = (
        (placement.job.length, now_ms - placement.since_ms)
        for node in members
        for placement in node.placements.values()
        if placement.job and placement.expected_end_ms(now_ms) <= start_ms
    )
    return Forecast.of(start_ms, waited_ms, idle_ms / job.members, in_the_way), members


# Who is considered.


def _larger_than_another(shapes: set[Shape]) -> set[Shape]:
    """The order alone serves the others, since they fit whenever anything does."""
    sizes = {shape: _size(shape.needs) for shape in shapes}
    names = {name for size in sizes.values() for name in size}
    least = {name: min(size.get(name, 0) for size in sizes.values()) for name in names}
    return {
        shape
        for shape, size in sizes.items()
        if any(amount > least[name] for name, amount in size.items())
    }


def _size(needs: Needs) -> dict[str, int]:
    # No resource has an empty name, so that stands for the number of attempts.
    return {"": needs.members, **dict(needs.resources_milli)}


def _candidates(pool: Pool, lines: list[Line]) -> list[tuple[Line, bool]]:
    """Each with whether its queue is above its share. Those come last within a priority."""
    above_share: set[PoolQueue] = set()
    if len(pool.waiting) > 1:
        above_share = {queue for queue in {line.queue for line in lines} if _is_above(queue, pool)}
    found = []
    for is_above in (False, True):
        alike = (line for line in lines if (line.queue in above_share) == is_above)
        found += [(line, is_above) for line in heapq.nsmallest(MOST_CANDIDATES, alike, key=_turn)]
    return sorted(found, key=lambda candidate: -candidate[0].head.priority)


def _is_above(queue: PoolQueue, pool: Pool) -> bool:
    """Whether fair share would serve others first, for its own share or for a cohort's."""
    for account in queue.lineage:
        has_rivals = account.parent is not None and account.parent.total_weight > 0
        is_last = not account.weight or account.share(pool.nodes.total) > account.fair_share
        if has_rivals and is_last:
            return True
    return False


def _turn(line: Line) -> tuple[int, int, int]:
    job = line.head
    return -job.priority, job.waiting_since_ms, job.arrival


def _competes(line: Line, reservation: Hold) -> bool:
    return any(node.could_hold(line.shape.needs) for node in reservation.members)


def _reservation(line: Line, pool: Pool, now_ms: int, *, is_above_share: bool) -> Hold | None:
    job = line.head
    waited_ms = now_ms - job.waiting_since_ms
    has_room = line.shape in pool.open_shapes and _has_room(job, pool)
    if has_room and len(pool.waiting) == 1:
        return None
    if has_room or is_above_share:
        # Fair share would serve others first. Overriding it only once in a run time for each line
        # bounds the wait, and leaves the shares nearly as they are.
        expected_ms = job.demand.expected_ms
        waited_ms = min(waited_ms, now_ms - line.served_at_ms)
        waited_ms -= UNKNOWN_RUN_TIME_MS if expected_ms is None else expected_ms
        if waited_ms <= 0:
            return None
    expected, members = forecast(job, pool, waited_ms, now_ms)
    return Hold("reservation", job, members, line, expected) if members else None


def _has_room(job: Job, pool: Pool) -> bool:
    room: Counter[Domain] = Counter()
    for node in pool.nodes.with_room(job.needs):
        if node.spec.name in job.avoided:
            continue
        domain = node.domain(job.needs)
        room[domain] += node.room.copies(job.needs.resources_milli)
        if room[domain] >= job.members:
            return True
    return False


# Where, and at what cost.


def _best_openings(job: Job, pool: Pool, now_ms: int) -> list[_Opening]:
    """In the domain that has room first: the last to open by then, which idles the least."""
    needs, members = job.needs, job.members
    nodes = pool.nodes.that_could_hold(needs, without=job.avoided)
    if not needs.starts_together:
        nodes = islice(nodes, _NODES_CONSIDERED)
    by_domain: dict[Domain, list[_Opening]] = defaultdict(list)
    for node in nodes:
        openings = _openings(node, needs.resources_milli, now_ms)
        by_domain[node.domain(needs)] += islice(openings, members)
    choices = [sorted(found, key=_delay) for found in by_domain.values() if len(found) >= members]
    if not choices:
        return []
    best = min(choices, key=lambda openings: _delay(openings[members - 1]))
    last = best[members - 1]
    in_time = [opening for opening in best if opening.at_ms <= last.at_ms]
    if needs.levels:
        return _closest(in_time, needs)
    in_time.sort(key=lambda opening: opening.at_ms, reverse=True)
    return in_time[:members]


def _closest(openings: list[_Opening], needs: Needs) -> list[_Opening]:
    """Those that the gang would take if all were open."""
    left = topology.best_fit(Counter(opening.node for opening in openings), needs)
    taken = []
    for opening in openings:
        if left[opening.node]:
            left[opening.node] -= 1
            taken.append(opening)
    return taken


def _delay(opening: _Opening) -> tuple[int, int]:
    return opening.at_ms, opening.after_ends


def _openings(node: Node, resources_milli: Amounts, now_ms: int) -> Iterator[_Opening]:
    """Those that the node has now, then those that each end of an attempt would add."""
    counted = 0
    for ends, (at_ms, room) in enumerate(_room_over_time(node, now_ms)):
        copies = room.copies(resources_milli)
        for _ in range(counted, copies):
            yield _Opening(at_ms, ends, node)
        counted = copies


def _idle_ms(node: Node, resources_milli: Amounts, count: int, start_ms: int, now_ms: int) -> float:
    """The time until the start, weighted by how much of the reserved room is free."""
    idle_ms, since_ms, fraction = 0.0, now_ms, 0.0
    for at_ms, room in _room_over_time(node, now_ms):
        if at_ms >= start_ms:
            break
        idle_ms += fraction * (at_ms - since_ms)
        parts = [min(1, room.free[name] / (count * amount)) for name, amount in resources_milli]
        since_ms, fraction = at_ms, sum(parts) / max(1, len(parts))
    return idle_ms + fraction * (start_ms - since_ms)


def _room_over_time(node: Node, now_ms: int) -> Iterator[tuple[int, Room]]:
    """Now, and after each expected end. A room is valid only until the next is asked for."""
    yield now_ms, node.room
    if not node.placements:
        return
    room = node.room.copy()
    ends = [(each.expected_end_ms(now_ms), each.record) for each in node.placements.values()]
    for at_ms, record in sorted(ends, key=lambda end: end[0]):
        room.take(record.resources_milli, record.gpus, -1)
        yield at_ms, room
