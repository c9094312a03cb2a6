"""Chooses the nodes for the job at the head of a line: for one attempt, or for a whole gang.

A node goes through these steps, in this order:

1. It must have the resources free, and pass each of `klamm.model.filters.FILTERS`.
2. It must not be one that a retry keeps off: see `state.retries`.
3. Its room must not be held for another job: see `backfill`.
4. If one of `LAST_RESORTS` applies, it is used only when no other node will do.
5. Of the rest, the one with the lowest `SCORES` wins, and of equals the one that fits best.

A gang skips the scores. It goes to the domain with the least to spare, on as few nodes as it can.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from klamm.model.room import Gpus
from klamm.scheduler.policy import backfill, packing
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.spec import Amounts, Needs
from klamm_schemas.taints import untolerated

_NODES_COMPARED = 64


class Assignment(NamedTuple):
    """Where one attempt goes."""

    node: Node
    gpus: Gpus


class Found(NamedTuple):
    assignments: list[Assignment]
    """Empty if the job cannot start now."""
    has_room: bool = True
    """Whether there is room for its shape, even if that room is held for another job."""


def _failed_there(node: Node, needs: Needs, failed_on: Container[str | None]) -> bool:
    return node.spec.name in failed_on


def _prefer_no_schedule(node: Node, needs: Needs, failed_on: Container[str | None]) -> bool:
    # The filters have refused the node if it has any other taint that is not tolerated.
    return bool(node.spec.taints) and any(untolerated(node.spec.taints, needs.tolerations))


LAST_RESORTS: list[Callable[[Node, Needs, Container[str | None]], bool]] = [
    _failed_there,
    _prefer_no_schedule,
]

SCORES: list[Callable[[Node, Needs, Pool], float]] = [
    packing.whole_nodes_broken,
    packing.gpu_worth_lost,
]
"""Each is a cost of 0 or more. A later score only decides among nodes that tie in the earlier."""


def find(line: Line, pool: Pool, now_ms: int) -> Found:
    if line.shape.needs.gang:
        return _find_for_gang(line, pool, now_ms)
    return _find_for_one(line, pool, now_ms)


def assign(members: Counter[Node], resources_milli: Amounts) -> list[Assignment]:
    """Picks the devices for the attempts on each node, which must have room for them."""
    assignments = []
    for node, count in members.items():
        room = node.room.copy()
        for _ in range(count):
            gpus = room.pick_gpus(resources_milli)
            room.take(resources_milli, gpus)
            assignments.append(Assignment(node, gpus))
    return assignments


def _find_for_one(line: Line, pool: Pool, now_ms: int) -> Found:
    needs, demand, avoided = line.shape.needs, line.head.demand, line.kind.avoided
    index, _, _ = demand.spans[0]
    failed_on = (demand.avoid.get(index),)
    has_room = False
    last_resort: Node | None = None
    costs: dict[Node, list[float]] = {}
    for node in pool.nodes.with_room(needs, skip_equals_of=costs):
        has_room = True
        if avoided and node.spec.name in avoided:
            continue
        if node in pool.holds.on and not backfill.spare(node, line, pool.holds, now_ms):
            continue
        if _is_last_resort(node, needs, failed_on):
            last_resort = last_resort or node
            continue
        costs[node] = [score(node, needs, pool) for score in SCORES]
        is_unbeatable = not any(costs[node])
        if is_unbeatable or len(costs) == _NODES_COMPARED:
            break

    if costs:
        best = min(costs, key=lambda node: costs[node])
        return Found([Assignment(best, packing.pick_gpus(best, needs, pool))])
    if last_resort:
        return Found([Assignment(last_resort, last_resort.room.pick_gpus(needs.resources_milli))])
    return Found([], has_room)


def _find_for_gang(line: Line, pool: Pool, now_ms: int) -> Found:
    needs = line.shape.needs
    failed_on = set(line.head.demand.avoid.values())
    room: Counter[str] = Counter()
    spare: dict[str, Counter[Node]] = defaultdict(Counter)
    for node in pool.nodes.with_room(needs):
        domain = node.domain(needs)
        room[domain] += node.room.copies(needs.resources_milli)
        if node.spec.name in line.kind.avoided:
            continue
        if count := backfill.spare(node, line, pool.holds, now_ms):
            spare[domain][node] = count

    preferred = [_without_last_resorts(nodes, needs, failed_on) for nodes in spare.values()]
    nodes = _tightest(preferred, needs.gang) or _tightest(spare.values(), needs.gang)
    if nodes:
        return Found(assign(_fewest_nodes(nodes, needs.gang), needs.resources_milli))
    return Found([], has_room=max(room.values(), default=0) >= needs.gang)


def _is_last_resort(node: Node, needs: Needs, failed_on: Container[str | None]) -> bool:
    return any(applies(node, needs, failed_on) for applies in LAST_RESORTS)


def _without_last_resorts(
    spare: Counter[Node], needs: Needs, failed_on: Container[str | None]
) -> Counter[Node]:
    kept: Counter[Node] = Counter()
    for node, count in spare.items():
        if not _is_last_resort(node, needs, failed_on):
            kept[node] = count
    return kept


def _tightest(domains: Iterable[Counter[Node]], wanted: int) -> Counter[Node] | None:
    fitting = [spare for spare in domains if spare.total() >= wanted]
    return min(fitting, key=Counter.total, default=None)


def _fewest_nodes(spare: Counter[Node], wanted: int) -> Counter[Node]:
    """Fills the largest, until the rest fit on one. `spare` has the best fits first."""
    members: Counter[Node] = Counter()
    for node, count in spare.most_common():
        if count >= wanted:
            unused = (other for other in spare if other not in members)
            best_fit = next(other for other in unused if spare[other] >= wanted)
            members[best_fit] = wanted
            break
        members[node] = count
        wanted -= count
    return members
