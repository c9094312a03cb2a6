"""Whether the pools that queues use have nodes. It reads Kafka, so Redis need not be up."""

from collections import defaultdict

from klamm.doctor.findings import Finding, counted
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import read_state
from klamm.view.catalog import Catalog
from klamm_schemas.forms import printable
from klamm_schemas.status import NodeStatus
from klamm_schemas.topics import CATALOG


async def check_executors(clients: Clients, partitions: int) -> list[Finding]:
    records: dict[str, bytes] = {}
    for number in range(partitions):
        records |= await read_state(clients, clients.topic_partition(CATALOG.name, number))
    known, nodes = Catalog(records).definitions(), Catalog(records).nodes()
    uses: set[tuple[str, str]] = set()
    for name, queue in known.queues.items():
        flavors = [known.flavors.get(listed.name) for listed in queue.flavors] or [None]
        uses.update(((flavor and flavor.pool) or queue.pool, name) for flavor in flavors)

    findings = []
    for pool in sorted({pool for pool, _ in uses} | {node.pool for node in nodes}):
        check = f"pool {pool}"
        ready = [node for node in nodes if node.pool == pool and node.state == "ready"]
        users = sorted(name for used, name in uses if used == pool)
        if ready:
            findings.append(Finding(check, "ok", counted(len(ready), "node")))
        elif users:
            message = f"has no node that is ready, so the jobs of {_some(users)} cannot start"
            advice = f"Start an executor with KLAMM_POOL={pool}, or uncordon a node."
            findings.append(Finding(check, "fault", message, advice))
        findings += _quarantines(check, [node for node in nodes if node.pool == pool])
        if lost := sorted(n.name for n in nodes if n.pool == pool and n.state == "lost"):
            advice = "Look at their executors' logs. A node that stays lost is forgotten in a day."
            findings.append(Finding(check, "warning", f"has lost {_some(lost)}", advice))
    return findings


def _quarantines(check: str, nodes: list[NodeStatus]) -> list[Finding]:
    """One finding for each cause."""
    names: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        if node.quarantine_cause is not None and node.state != "lost":
            shown = node.name if node.quarantined_until else f"{node.name} (now on trial)"
            names[printable(node.quarantine_cause)].append(shown)
    advice = "Repair the node. It is tried again by itself, or at once after `klamm node uncordon`."
    return [
        Finding(check, "warning", f"has quarantined {_some(alike)}, because {cause}", advice)
        for cause, alike in names.items()
    ]


def _some(names: list[str]) -> str:
    shown, rest = ", ".join(names[:5]), names[5:]
    return f"{shown} and {len(rest)} more" if rest else shown
