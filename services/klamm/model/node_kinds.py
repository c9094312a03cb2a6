"""A pool's nodes by kind, which is all that admission knows of them.

Nodes are of one kind if they differ only in their name, their address and their hostname label.
They spare admission a proposal for a job that plainly fits no node. What they cannot tell counts in
the job's favour, and is left to the scheduler's proof.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from klamm.model import fit
from klamm.model.routes import Route
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.messages import NodeKinds, Wait
from klamm_schemas.private.spec import Flavors, Needs

HOSTNAME = "kubernetes.io/hostname"

_MOST_BYTES = 128 * 1024


def kinds_of(pool: str, nodes: Iterable[NodeSpec]) -> NodeKinds:
    kinds: dict[bytes, NodeSpec] = {}
    counts: Counter[bytes] = Counter()
    for node in nodes:
        labels = {label: value for label, value in node.labels.items() if label != HOSTNAME}
        kind = replace(node, name="", address="", labels=labels)
        key = encode(kind)
        kinds.setdefault(key, kind)
        counts[key] += 1
    message = NodeKinds(
        pool, [(kinds[key], count) for key, count in counts.items()], answers_proposals=True
    )
    if len(encode(message)) > _MOST_BYTES:
        return NodeKinds(pool, None, answers_proposals=True)
    return message


def why_no_kind_fits(
    by_pool: Mapping[str, NodeKinds], needs: Needs, route: Route, flavors: Flavors
) -> Wait | None:
    """Why no nodes on these flavors could hold what the job starts with."""
    levels = () if HOSTNAME in needs.levels else needs.levels
    # Any other constraint might turn on a node's name, so it is left out.
    needs = Needs(
        resources_milli=needs.resources_milli,
        features=needs.features,
        tolerations=needs.tolerations,
        node_selector=tuple(pair for pair in needs.node_selector if pair[0] != HOSTNAME),
        gang=needs.gang,
        gang_label=None if needs.gang_label == HOSTNAME else needs.gang_label,
        protocol=needs.protocol,
        levels=levels,
        required_levels=needs.required_levels,
        least=needs.least,
    )
    pool, with_flavors = route.destination(needs, flavors)
    needs = with_flavors or needs
    kinds = by_pool[pool].nodes if pool in by_pool else []
    if kinds is None or HOSTNAME in (*dict(needs.node_selector), *needs.levels):
        return None
    return fit.why_unschedulable(pool, kinds, needs)
