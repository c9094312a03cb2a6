"""Writes an executor's records: its own, its registration, and its nodes for the view."""

from typing import Literal

from klamm.runtime.core import Batch
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm_schemas.codec import encode
from klamm_schemas.durations import format_instant
from klamm_schemas.private.leases import AttemptSample, NodeSpec, Registration
from klamm_schemas.private.records import (
    EXECUTOR_KEY,
    SAMPLES_KEY,
    ExecutorRecord,
    ExecutorSamples,
    NodeList,
)
from klamm_schemas.quantities import format_milli
from klamm_schemas.status import NodeStatus
from klamm_schemas.taints import format_taint
from klamm_schemas.topics import CATALOG, LEASES

_MOST_NODES_BYTES = 3840 * 1024
"""A record of 4 MiB, less room for the cordons and quarantines that may be added to it."""


def store(executor: Executor, batch: Batch) -> None:
    key = EXECUTOR_KEY + executor.address
    batch.put(key, executor.record)
    batch.publish(CATALOG, key, node_list(executor))


def node_list(executor: Executor) -> NodeList:
    return NodeList(nodes=[_status_of(node, executor) for node in executor.record.nodes])


def why_too_large(record: ExecutorRecord) -> str | None:
    size = max(len(encode(record)), len(encode(node_list(Executor(record)))))
    if size <= _MOST_NODES_BYTES:
        return None
    return (
        f"its nodes take {size} bytes, and the limit is {_MOST_NODES_BYTES}; "
        "divide them among several executors"
    )


def forget(state: State, executor: Executor, batch: Batch) -> None:
    """All but its cordons and drains, since a machine can be under repair for weeks."""
    address, record = executor.address, executor.record
    record.quarantines.clear()
    state.quarantines.note(executor)
    if record.cordoned or record.drains_at_ms:
        record.nodes, record.is_forgotten = [], True
        state.executors.note_news(executor, batch.now_ms)
        batch.put(EXECUTOR_KEY + address, record)
    else:
        state.executors.remove(address)
        batch.delete(EXECUTOR_KEY + address)
    batch.publish(CATALOG, EXECUTOR_KEY + address, None)
    batch.publish(LEASES, address, None)


def publish_samples(executor: Executor, samples: list[AttemptSample], batch: Batch) -> None:
    """They decide nothing, so the scheduler only passes them on to the view."""
    executor.may_have_samples = bool(samples)
    value = ExecutorSamples(at_ms=batch.now_ms, samples=samples) if samples else None
    batch.publish(CATALOG, SAMPLES_KEY + executor.address, value)


def write_registration(executor: Executor, timeout_ms: int, batch: Batch) -> None:
    registration = Registration(
        generation=executor.record.generation,
        lost=executor.is_lost,
        seq=executor.seq,
        timeout_ms=timeout_ms,
    )
    batch.publish(LEASES, executor.address, registration)


def _status_of(node: NodeSpec, executor: Executor) -> NodeStatus:
    quarantine = executor.record.quarantines.get(node.name)
    until = None
    if quarantine and not quarantine.is_on_trial:
        until = format_instant(quarantine.until_ms)
    drain_at_ms = executor.record.drains_at_ms.get(node.name)
    return NodeStatus(
        name=node.name,
        pool=executor.record.pool,
        executor=executor.record.name,
        state=_state_of(node, executor),
        resources={name: format_milli(milli) for name, milli in node.resources_milli},
        labels=node.labels,
        taints=[format_taint(taint) for taint in node.taints],
        quarantine_cause=quarantine.cause if quarantine else None,
        quarantined_until=until,
        drain_at=None if drain_at_ms is None else format_instant(drain_at_ms),
        reason=executor.record.reasons.get(node.name),
    )


def _state_of(node: NodeSpec, executor: Executor) -> Literal["ready", "cordoned", "lost"]:
    if executor.is_lost:
        return "lost"
    # Also for a quarantine, since the first release can read no other state.
    return "cordoned" if executor.is_closed(node.name) else "ready"
