"""The table of `klamm node list`."""

from collections.abc import Mapping

from klamm.cli.render.text import pairs, table
from klamm_schemas.status import LoadedNode

_HEADER = ("NAME", "POOL", "STATE", "RESOURCES", "ATTEMPTS", "USED", "LABELS", "TAINTS")


def nodes_table(nodes: list[LoadedNode]) -> str:
    rows = [
        (
            node.name,
            node.pool,
            node.state,
            pairs(node.resources),
            node.attempts,
            pairs(node.used),
            pairs(_custom_labels(node.labels)),
            ",".join(node.taints) or None,
        )
        for node in nodes
    ]
    return table(_HEADER, rows)


def _custom_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if not name.startswith("kubernetes.io/")}
