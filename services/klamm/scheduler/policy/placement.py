"""Chooses the nodes for the job at the head of a line: for one attempt, or for several at once.

A node goes through these steps, in this order:

1. It must have the resources free, and pass each of `klamm.model.filters.FILTERS`.
2. It must not be one that a retry keeps off: see `state.retries`.
3. Its room must not be held for another job: see `backfill`.
4. If one of `LAST_RESORTS` applies, it is used only when no other node will do.
5. Of the rest, the one with the lowest `SCORES` wins, and of equals the one that fits best.

Attempts that start together skip the scores, and keep close to each other: see `topology`.
"""

from collections import Counter
from collections.abc import Callable, Container
from typing import NamedTuple

from msgspec import Struct

from klamm.model.room import Gpus
from klamm.scheduler.policy import backfill, packing, topology
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import Line
from klamm_schemas.private.spec import Needs
from klamm_schemas.taints import untolerated

_NODES_COMPARED = 64


class Assignment(NamedTuple):
    """Where one attempt goes."""

    node: Node
    gpus: Gpus


class Found(Struct, frozen=True):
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
    if line.shape.needs.starts_together:
        return _find_for_several(line, pool, now_ms)
    return _find_for_one(line, pool, now_ms)


def assign(members: Counter[Node], needs: Needs) -> list[Assignment]:
    """Picks the devices for the attempts on each node, which must have room for them."""
    assignments, resources_milli = [], needs.resources_milli
    for node in topology.in_rank_order(members, needs):
        room = node.room.copy()
        for _ in range(members[node]):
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
        if not any(costs[node]):
            # No other node can beat it.
            return Found([Assignment(node, packing.pick_gpus(node, needs, pool))])
        if len(costs) == _NODES_COMPARED:
            break

    if costs:
        best = min(costs, key=lambda node: costs[node])
        return Found([Assignment(best, packing.pick_gpus(best, needs, pool))])
    if last_resort:
        return Found([Assignment(last_resort, last_resort.room.pick_gpus(needs.resources_milli))])
    return Found([], has_room)


def _find_for_several(line: Line, pool: Pool, now_ms: int) -> Found:
    needs, avoided = line.shape.needs, line.kind.avoided
    failed_on = set(line.head.demand.avoid.values())
    room = pool.nodes.room_for(needs)
    spare: dict[Node, int] = {}
    preferred: dict[Node, int] = {}
    for node, copies in room.items():
        count = backfill.spare(node, line, pool.holds, now_ms) if node in pool.holds.on else copies
        if count and node.spec.name not in avoided:
            spare[node] = count
            if not _is_last_resort(node, needs, failed_on):
                preferred[node] = count
    members = topology.best_fit(preferred, needs)
    if not members and len(spare) > len(preferred):
        members = topology.best_fit(spare, needs)
    if members:
        return Found(assign(members, needs))
    return Found([], has_room=topology.most_in_one_domain(room, needs) >= needs.members)


def _is_last_resort(node: Node, needs: Needs, failed_on: Container[str | None]) -> bool:
    # A loop takes half as long as `any`, which counts for a gang among thousands of nodes.
    for applies in LAST_RESORTS:  # noqa: SIM110
        if applies(node, needs, failed_on):
            return True
    return False
