"""The table of `klamm node list`."""

from collections import defaultdict
from collections.abc import Mapping

from klamm.cli.render.text import pairs, table
from klamm.cli.render.use import cores, size
from klamm_schemas.forms import printable
from klamm_schemas.status import LoadedNode, Measurement

_MOST_NAMED = 5
_HEADER = ("NAME", "POOL", "STATE", "RESOURCES", "ATTEMPTS", "USED", "MEASURED", "LABELS", "TAINTS")


def nodes_table(nodes: list[LoadedNode]) -> str:
    rows = [
        (
            node.name,
            node.pool,
            "quarantined" if _is_quarantined(node) else node.state,
            pairs(node.resources),
            node.attempts,
            pairs(node.used),
            node.measured and _measured(node.measured),
            pairs(_custom_labels(node.labels)),
            ",".join(node.taints) or None,
        )
        for node in nodes
    ]
    notes = [*_maintenance(nodes), *(note for node in nodes if (note := _quarantine(node)))]
    return "\n".join([table(_HEADER, rows), *([""] if notes else []), *notes])


def _measured(measured: Measurement) -> str | None:
    amounts = {}
    if measured.cpu is not None:
        amounts["cpu"] = cores(measured.cpu)
    if measured.memory_bytes is not None:
        amounts["memory"] = size(measured.memory_bytes)
    return pairs(amounts)


def _is_quarantined(node: LoadedNode) -> bool:
    return node.quarantined_until is not None and node.state != "lost"


def _maintenance(nodes: list[LoadedNode]) -> list[str]:
    """One line for all the nodes that share a time and a reason."""
    groups: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for node in nodes:
        if node.drain_at or node.reason:
            groups[node.drain_at, node.reason].append(node.name)
    notes = []
    for (drain_at, reason), names in groups.items():
        named = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            named += f" and {len(names) - _MOST_NAMED} more"
        what = "was cordoned" if len(names) == 1 else "were cordoned"
        if drain_at:
            what = f"will be drained at {drain_at}"
        notes.append(f"{named} {what}" + (f": {printable(reason)}" if reason else ""))
    return notes


def _quarantine(node: LoadedNode) -> str | None:
    if node.quarantine_cause is None or node.state == "lost":
        return None
    cause = printable(node.quarantine_cause)
    if node.quarantined_until:
        return f"{node.name} is quarantined until {node.quarantined_until}, because {cause}"
    return f"{node.name} is on trial. It was quarantined because {cause}"


def _custom_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if not name.startswith("kubernetes.io/")}
