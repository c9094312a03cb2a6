"""Whether the pools that queues use have nodes. It reads Kafka, so Redis need not be up."""

from klamm.doctor.findings import Finding
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import read_state
from klamm_schemas.codec import decode
from klamm_schemas.private.records import QUEUE_KEY, NodeList, QueueRecord, initial_queues
from klamm_schemas.status import NodeStatus
from klamm_schemas.topics import CATALOG


async def check_executors(clients: Clients, partitions: int) -> list[Finding]:
    queues, nodes = initial_queues(), list[NodeStatus]()
    for number in range(partitions):
        for key, value in (await read_state(clients, clients.place(CATALOG.name, number))).items():
            if key.startswith(QUEUE_KEY):
                queues[key.removeprefix(QUEUE_KEY)] = decode(QueueRecord, value)
            else:
                nodes += decode(NodeList, value).nodes

    findings = []
    for pool in sorted({r.queue.pool for r in queues.values()} | {node.pool for node in nodes}):
        check = f"pool {pool}"
        ready = sum(node.pool == pool and node.state == "ready" for node in nodes)
        users = sorted(name for name, record in queues.items() if record.queue.pool == pool)
        if ready:
            findings.append(Finding(check, "ok", f"{ready} node{'s' * (ready > 1)}"))
        elif users:
            message = f"has no node that is ready, so the jobs of {_some(users)} cannot start"
            advice = f"Start an executor with KLAMM_POOL={pool}, or uncordon a node."
            findings.append(Finding(check, "fault", message, advice))
        if lost := sorted(n.name for n in nodes if n.pool == pool and n.state == "lost"):
            advice = "Look at their executors' logs. A node that stays lost is forgotten in a day."
            findings.append(Finding(check, "warning", f"has lost {_some(lost)}", advice))
    return findings


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
