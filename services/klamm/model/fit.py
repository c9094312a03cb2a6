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

Domain = tuple[str, ...]
"""The values of a job's `shared_labels`. Attempts that start together keep to one domain."""

_MOST_FAULTS_NAMED = 5


def fault(node: NodeSpec, needs: Needs) -> str | None:
    """The first thing that an attempt needs, and that the node lacks even when it is empty."""
    if lack := _empty_room(node.resources_milli).lack(needs.resources_milli):
        return format_amount(*lack)
    return first_mismatch(node, needs)


def domain(node: NodeSpec, needs: Needs) -> Domain:
    return tuple(map(node.labels.__getitem__, needs.shared_labels))


def why_unschedulable(
    pool: str, nodes: Iterable[tuple[NodeSpec, int]], needs: Needs
) -> Wait | None:
    """Why the nodes could not hold what the job starts with. Each node comes with its count."""
    faults: set[str] = set()
    copies: Counter[Domain] = Counter()
    for node, count in nodes:
        if lack := fault(node, needs):
            faults.add(lack)
            continue
        on_each = _empty_room(node.resources_milli).copies(needs.resources_milli)
        own = domain(node, needs)
        copies[own] += count * on_each
        if copies[own] >= needs.members:
            return None
    if copies:
        held = part_of_members(max(copies.values()), needs)
        message = f"does not fit pool {pool}: its nodes{within_domain(needs)} could hold {held}"
        return Wait("NoNodeFits", message)
    if faults:
        lacking = ", ".join(sorted(faults)[:_MOST_FAULTS_NAMED])
        return Wait("NoNodeFits", f"fits no node of pool {pool}: it needs {lacking}")
    return Wait("NoNodes", f"waits for a node: pool {pool} has none that is ready")


def within_domain(needs: Needs) -> str:
    """Words to follow "nodes"."""
    return f" with one value of {needs.shared_labels[-1]}" if needs.shared_labels else ""


def part_of_members(count: int, needs: Needs) -> str:
    if needs.gang:
        return f"{count} of the gang's {needs.gang} attempts"
    return f"{count} of the {needs.least} attempts that it needs to start"


@lru_cache(maxsize=1024)
def format_amount(name: str, milli: int) -> str:
    return f"{name} {format_milli(milli)}"


@lru_cache(maxsize=1024)
def _empty_room(resources_milli: Amounts) -> Room:
    """All nodes of one size share it, so nothing may be taken from it."""
    return Room(resources_milli)
