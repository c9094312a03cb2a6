"""Whether nodes could hold a job if they were empty. If none could, the job is unschedulable."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from klamm.model.filters import first_mismatch
from klamm.model.room import Room
from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.spec import Amounts, Needs
from klamm_schemas.quantities import format_milli

_MOST_FAULTS_NAMED = 5


def fault(node: NodeSpec, needs: Needs) -> str | None:
    """The first thing that an attempt needs, and that the node lacks even when it is empty."""
    if lack := _empty_room(node.resources_milli).lack(needs.resources_milli):
        return format_amount(*lack)
    return first_mismatch(node, needs)


def domain(node: NodeSpec, needs: Needs) -> str:
    """The value of the gang's label on the node. A gang keeps to the nodes of one domain."""
    return "" if needs.gang_label is None else node.labels[needs.gang_label]


def why_unschedulable(
    pool: str, nodes: Iterable[tuple[NodeSpec, int]], needs: Needs
) -> Wait | None:
    """Why the nodes could not hold an attempt, or a whole gang. Each node comes with its count."""
    faults: set[str] = set()
    copies: Counter[str] = Counter()
    for node, count in nodes:
        if lack := fault(node, needs):
            faults.add(lack)
            continue
        on_each = _empty_room(node.resources_milli).copies(needs.resources_milli)
        copies[domain(node, needs)] += count * on_each
        if copies[domain(node, needs)] >= needs.gang:
            return None
    if copies:
        within = f" with one value of {needs.gang_label}" if needs.gang_label else ""
        return Wait(
            "NoNodeFits",
            f"does not fit pool {pool}: its nodes{within} could hold "
            f"{max(copies.values())} of the gang's {needs.gang} attempts",
        )
    if faults:
        lacking = ", ".join(sorted(faults)[:_MOST_FAULTS_NAMED])
        return Wait("NoNodeFits", f"fits no node of pool {pool}: it needs {lacking}")
    return Wait("NoNodes", f"waits for a node: pool {pool} has none that is ready")


@lru_cache(maxsize=1024)
def format_amount(name: str, milli: int) -> str:
    return f"{name} {format_milli(milli)}"


@lru_cache(maxsize=1024)
def _empty_room(resources_milli: Amounts) -> Room:
    """All nodes of one size share it, so nothing may be taken from it."""
    return Room(resources_milli)
