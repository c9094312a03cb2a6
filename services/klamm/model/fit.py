"""Whether nodes could hold a job if they were empty."""

import sys
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from klamm_schemas.private.leases import Node
from klamm_schemas.private.messages import Wait
from klamm_schemas.private.spec import Needs
from klamm_schemas.quantities import format_milli
from klamm_schemas.taints import barring_taint

GPU = "gpu"
DEVICE = 1000
HOSTNAME = "kubernetes.io/hostname"

_MOST_FAULTS_NAMED = 5


def mismatch(node: Node, needs: Needs) -> str | None:
    """The first thing, other than a resource, that an attempt needs and the node lacks."""
    for label, value in needs.node_selector:
        if node.labels.get(label) != value:
            return f"the label {label}={value}"
    for feature in needs.features:
        if feature not in node.features:
            return f"a node that {'has' if feature == 'secrets' else 'runs'} {feature}"
    if "no-processes" in node.features and "containers" not in needs.features:
        return "an image"
    if node.taints and (taint := barring_taint(node.taints, needs.tolerations)):
        return f"a toleration of {taint}"
    if needs.gang_label is not None and needs.gang_label not in node.labels:
        return f"the label {needs.gang_label}"
    return None


def fault(node: Node, needs: Needs) -> str | None:
    capacity = dict(node.resources_milli)
    for name, amount in needs.resources_milli:
        if capacity.get(name, 0) < amount:
            return format_amount(name, amount)
    return mismatch(node, needs)


def domain(node: Node, needs: Needs) -> str:
    """A gang keeps to nodes of one domain."""
    return "" if needs.gang_label is None else node.labels[needs.gang_label]


def obstacle(pool: str, nodes: Iterable[tuple[Node, int]], needs: Needs) -> Wait | None:
    """Why they could not hold an attempt, or a whole gang. Each node comes with its count."""
    faults: set[str] = set()
    copies: Counter[str] = Counter()
    for node, count in nodes:
        if lack := fault(node, needs):
            faults.add(lack)
            continue
        copies[domain(node, needs)] += count * _copies(node, needs)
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


def _copies(node: Node, needs: Needs) -> int:
    capacity, copies = dict(node.resources_milli), sys.maxsize
    for name, amount in needs.resources_milli:
        copies = min(copies, capacity[name] // amount)
        if name == GPU and amount < DEVICE:
            copies = min(copies, -(-capacity[name] // DEVICE) * (DEVICE // amount))
    return copies


@lru_cache(maxsize=1024)
def format_amount(name: str, milli: int) -> str:
    return f"{name} {format_milli(milli)}"
