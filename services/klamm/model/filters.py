"""The constraints that keep an attempt off a node, whatever is free there.

A filter returns None if the node will do. Otherwise it returns what the job lacks there, in words
that finish the sentence "it needs ...". Placement, preemption, reservations, admission and
`klamm explain` all go through `FILTERS`, so a new constraint is one more function in that list.

A filter looks only at its two arguments, since its answer is kept until the nodes change.
"""

from collections.abc import Callable
from textwrap import shorten

from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.spec import Needs
from klamm_schemas.taints import barring_taint

Filter = Callable[[NodeSpec, Needs], str | None]

_LONGEST_AFFINITY = 200
_LACKING = {
    "secrets": "a node that has secrets",
    "watchdogs": "`stop_after_disconnect: never`, since Kubernetes cannot stop a cut-off pod",
}


def _node_selector(node: NodeSpec, needs: Needs) -> str | None:
    for label, value in needs.node_selector:
        if node.labels.get(label) != value:
            return f"the label {label}={value}"
    return None


def _node_affinity(node: NodeSpec, needs: Needs) -> str | None:
    terms = needs.node_affinity
    if not terms or any(all(rule.is_met(node.labels) for rule in term) for term in terms):
        return None
    wanted = ", or ".join(" and ".join(map(str, term)) for term in terms)
    return f"a node with {shorten(wanted, _LONGEST_AFFINITY)}"


def _features(node: NodeSpec, needs: Needs) -> str | None:
    for feature in needs.features:
        if feature not in node.features:
            return _LACKING.get(feature, f"a node that runs {feature}")
    return None


def _image(node: NodeSpec, needs: Needs) -> str | None:
    if "no-processes" in node.features and "containers" not in needs.features:
        return "an image"
    return None


def _taints(node: NodeSpec, needs: Needs) -> str | None:
    if node.taints and (taint := barring_taint(node.taints, needs.tolerations)):
        return f"a toleration of {taint}"
    return None


def _topology(node: NodeSpec, needs: Needs) -> str | None:
    for label in needs.levels if needs.gang_label is None else (needs.gang_label,):
        if label not in node.labels:
            return f"the label {label}"
    return None


def _protocol(node: NodeSpec, needs: Needs) -> str | None:
    return "an executor of a newer release" if node.protocol < needs.protocol else None


FILTERS: list[Filter] = [
    _node_selector,
    _node_affinity,
    _features,
    _image,
    _taints,
    _topology,
    _protocol,
]


def first_mismatch(node: NodeSpec, needs: Needs) -> str | None:
    """The answer of the first filter that refuses the node."""
    for node_filter in FILTERS:
        if mismatch := node_filter(node, needs):
            return mismatch
    return None
