"""Cordoning and draining nodes. A cordon lasts however long its executor is away."""

from klamm.runtime.core import Batch
from klamm.scheduler.handlers import executors, leases, quarantine
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event, NodeChanged, NodeResult, NotFound
from klamm_schemas.private.messages import NodeOrder
from klamm_schemas.topics import EVENTS

_RESULTS: dict[str, NodeResult] = {
    "cordon": "node_cordoned",
    "uncordon": "node_uncordoned",
    "drain": "node_draining",
}


def on_node_order(state: State, order: NodeOrder, batch: Batch) -> None:
    owners = state.executors.with_node(order.pool, order.node)
    for executor in owners:
        cordoned = [name for name in executor.record.cordoned if name != order.node]
        if order.verb != "uncordon":
            cordoned.append(order.node)
        with state.changing_nodes(executor):
            executor.record.cordoned = cordoned
        if order.verb == "uncordon":
            quarantine.release(state, executor, order.node, batch)
        if executor.record.is_forgotten:
            executors.forget(state, executor, batch)
        else:
            executors.store(executor, batch)
        if order.verb == "drain":
            _drain(state, executor, order.node, batch)

    event: Event
    if owners:
        event = NodeChanged(type=_RESULTS[order.verb], pool=order.pool, node=order.node)
    else:
        event = NotFound(message=f"there is no node {order.node} in pool {order.pool}")
    event.time = format_instant(batch.now_ms)
    event.request_id = order.request_id
    batch.publish(EVENTS, order.node, event)


def _drain(state: State, executor: Executor, node: str, batch: Batch) -> None:
    for placement in executor.placements.values():
        if placement.record.node == node:
            leases.revoke(state, placement, "preempted", f"node {node} was drained", batch)
