"""Reads a record of `reports`, and refuses it unless all of it is safe to act on.

Parts of a report become keys, stored records and messages to other services. A value that broke any
of those would do so again after each restore, so nothing changes until the whole report has passed.
What is wrong with a single number is caught by the types in `klamm_schemas.private.leases`.
"""

import re

from klamm.runtime.core import PartitionId, Record
from klamm.scheduler.handlers import executors
from klamm.scheduler.state import State
from klamm.scheduler.state.executors import Executor
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.names import as_name, as_text
from klamm_schemas.private.leases import Inventory, NodeSpec, Present, Report, address_of
from klamm_schemas.private.records import ExecutorRecord
from klamm_schemas.private.spec import Amounts
from klamm_schemas.taints import format_taint

_MOST_REPORT_BYTES = 4 * 1024 * 1024
_MOST_RESOURCES = 256
_LONGEST_TEXT = 1024
_TOO_MANY_MILLI = 2**63 * 1000

_UID = re.compile(r"\w{1,64}")
_NODE_NAME = re.compile(r"\w[\w.:@+=-]{0,252}")
"""Kubernetes allows longer names than Klamm does."""


def read_report(state: State, record: Record, partition: PartitionId) -> Report:
    """Raises `FormatError`."""
    value = record.value or b""
    if len(value) > _MOST_REPORT_BYTES:
        raise FormatError(f"it has {len(value)} bytes; the limit is {_MOST_REPORT_BYTES}")
    report = decode(Report, value)
    known = state.executors.get(address_of(report.pool, report.executor))
    if known is None:
        _check_names(report, partition)
    if report.inventory:
        _check_inventory(report, report.inventory, known)
    return report


def _check_names(report: Report, partition: PartitionId) -> None:
    for field, name in (("pool", report.pool), ("executor", report.executor)):
        try:
            as_name(name)
        except ValueError as error:
            raise FormatError(f"its {field}: {error}") from None
    if not partition.owns(report.pool):
        raise FormatError(f"pool {report.pool} belongs to another partition")


def _check_inventory(report: Report, inventory: Inventory, known: Executor | None) -> None:
    for present in inventory.present:
        _check_present(present)
    if known and inventory.nodes == known.record.nodes:
        return
    for node in inventory.nodes:
        _check_node(node)
    if len({node.name for node in inventory.nodes}) < len(inventory.nodes):
        raise FormatError("two of its nodes have the same name")
    record = ExecutorRecord(
        pool=report.pool, name=report.executor, generation=0, nodes=inventory.nodes
    )
    if known:
        record.drains_at_ms, record.reasons = known.record.drains_at_ms, known.record.reasons
    if cause := executors.why_too_large(record):
        raise FormatError(cause)


def _check_node(node: NodeSpec) -> None:
    _check_node_name(node.name)
    _check_amounts(node.resources_milli, f"node {node.name}")
    _check_text(node.address, f"the address of node {node.name}")
    for taint in node.taints:
        _check_text(format_taint(taint), f"a taint of node {node.name}")


def _check_present(present: Present) -> None:
    uid, index, number = present.attempt
    if not (_UID.fullmatch(uid) and 0 <= index < 2**63 and 0 <= number < 2**63):
        raise FormatError(f"{str(present.attempt)!r} cannot name an attempt")
    _check_node_name(present.node)
    _check_amounts(present.resources_milli, f"attempt {present.attempt}")


def _check_node_name(name: str) -> None:
    if not _NODE_NAME.fullmatch(name):
        raise FormatError(f"{name!r} cannot name a node")


def _check_amounts(resources_milli: Amounts, owner: str) -> None:
    if len(resources_milli) > _MOST_RESOURCES:
        raise FormatError(f"{owner} has more than {_MOST_RESOURCES} resources")
    if len(dict(resources_milli)) < len(resources_milli):
        raise FormatError(f"{owner} names a resource twice")
    for name, milli in resources_milli:
        _check_text(name, f"the name of a resource of {owner}")
        if not 0 <= milli < _TOO_MANY_MILLI:
            raise FormatError(f"the amount of {name} of {owner} is negative or too large")


def _check_text(text: str, what: str) -> None:
    if len(text) > _LONGEST_TEXT:
        raise FormatError(f"{what} is longer than {_LONGEST_TEXT} characters")
    try:
        as_text(text)
    except ValueError as error:
        raise FormatError(f"{what} {error}") from None
