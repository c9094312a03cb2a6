"""Cordoning and draining nodes, at once or at a planned time.

A cordon lasts however long its executor is away.
"""

from collections.abc import Collection

from msgspec.structs import replace

from klamm.runtime.core import Batch
from klamm.scheduler.handlers import executors, leases, quarantine
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event, NodeChanged, NodeResult, NotFound, Rejected
from klamm_schemas.private.messages import NodeOrder
from klamm_schemas.private.records import ExecutorRecord
from klamm_schemas.topics import EVENTS

_RESULTS: dict[str, NodeResult] = {
    "cordon": "node_cordoned",
    "uncordon": "node_uncordoned",
    "drain": "node_draining",
}


def on_node_order(state: State, order: NodeOrder, batch: Batch) -> None:
    if order.at_ms is not None and order.at_ms <= batch.now_ms:
        order = replace(order, at_ms=None)
    candidates = ((each, _chosen(each, order)) for each in state.executors.of_pool(order.pool))
    chosen = {executor: names for executor, names in candidates if names}
    refusal = _refusal(chosen, order)
    if refusal is None:
        for executor, names in chosen.items():
            _carry_out(state, executor, names, order, batch)
    event = refusal or NodeChanged(
        type=_RESULTS[order.verb],
        pool=order.pool,
        node=min(map(min, chosen.values())),
        nodes=sum(map(len, chosen.values())),
        drain_at=None if order.at_ms is None else format_instant(order.at_ms),
    )
    event.time = format_instant(batch.now_ms)
    event.request_id = order.request_id
    batch.publish(EVENTS, event.node if isinstance(event, NodeChanged) else order.node, event)


def notice_time(state: State, batch: Batch) -> None:
    while due := state.drain_timers.first_due(batch.now_ms):
        _, address = due
        executor = state.executors.registered(address)
        planned = executor.record.drains_at_ms
        names = {name for name, at_ms in planned.items() if at_ms <= batch.now_ms}
        order = NodeOrder("drain", executor.record.pool, node="", request_id=None)
        _carry_out(state, executor, names, order, batch)


def _chosen(executor: Executor, order: NodeOrder) -> set[str]:
    if order.node:
        return {order.node} if executor.has_node(order.node) else set()
    wanted = order.labels.items()
    return {node.name for node in executor.record.nodes if wanted <= node.labels.items()}


def _refusal(chosen: dict[Executor, set[str]], order: NodeOrder) -> Event | None:
    if not chosen:
        labels = ",".join(f"{label}={value}" for label, value in order.labels.items())
        which = order.node or f"with {labels}"
        return NotFound(message=f"there is no node {which} in pool {order.pool}")
    if order.reason is None and order.at_ms is None:
        return None
    for executor, names in chosen.items():
        if cause := executors.why_too_large(_changed(executor.record, names, order)):
            return Rejected(message=f"executor {executor.record.name} cannot keep that: {cause}")
    return None


def _changed(record: ExecutorRecord, names: Collection[str], order: NodeOrder) -> ExecutorRecord:
    cordoned, drains_at_ms, reasons = record.cordoned, record.drains_at_ms, record.reasons
    if order.at_ms is not None:
        drains_at_ms = drains_at_ms | dict.fromkeys(sorted(names), order.at_ms)
    else:
        cordoned = [name for name in cordoned if name not in names]
        if order.verb != "uncordon":
            cordoned += sorted(names)
        if order.verb != "cordon":
            drains_at_ms = {name: at for name, at in drains_at_ms.items() if name not in names}
    if order.verb == "uncordon":
        reasons = {name: reason for name, reason in reasons.items() if name not in names}
    elif order.reason:
        reasons = reasons | dict.fromkeys(sorted(names), order.reason)
    return replace(record, cordoned=cordoned, drains_at_ms=drains_at_ms, reasons=reasons)


def _carry_out(
    state: State, executor: Executor, names: set[str], order: NodeOrder, batch: Batch
) -> None:
    with state.changing_nodes(executor):
        executor.record = _changed(executor.record, names, order)
    if order.verb == "uncordon":
        for name in sorted(names):
            quarantine.release(state, executor, name, batch)
    if executor.record.is_forgotten:
        executors.forget(state, executor, batch)
    else:
        executors.store(executor, batch)
    if order.verb == "drain" and order.at_ms is None:
        for placement in executor.all_leased():
            if (node := placement.record.node) in names:
                reason = executor.record.reasons.get(node)
                cause = f"node {node} was drained" + (f": {reason}" if reason else "")
                leases.revoke(state, placement, "preempted", cause, batch)
