"""Cordoning and draining nodes. A cordon lasts across restarts of its executor."""

from klamm.runtime.core import Batch
from klamm.scheduler.executors import Roster
from klamm.scheduler.placements import Placements
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event, NodeChanged, NodeResult, NotFound
from klamm_schemas.private.messages import NodeOrder
from klamm_schemas.topics import EVENTS


def obey(order: NodeOrder, roster: Roster, placements: Placements, batch: Batch, now: int) -> None:
    executors = roster.with_node(order.pool, order.node)
    for executor in executors:
        record = executor.record
        others = [name for name in record.cordoned if name != order.node]
        with placements.relisting(executor):
            record.cordoned = others if order.verb == "uncordon" else [*others, order.node]
        executor.store(batch)
        for occupant in executor.occupants.values() if order.verb == "drain" else ():
            if occupant.placement.node == order.node:
                placements.revoke(occupant, "preempted", f"node {order.node} was drained", batch)

    event: Event = NotFound(message=f"there is no node {order.node} in pool {order.pool}")
    if executors:
        event = NodeChanged(type=_RESULTS[order.verb], pool=order.pool, node=order.node)
    event.time, event.request_id = format_instant(now), order.request_id
    batch.publish(EVENTS, order.node, event)


_RESULTS: dict[str, NodeResult] = {
    "cordon": "node_cordoned",
    "uncordon": "node_uncordoned",
    "drain": "node_draining",
}
