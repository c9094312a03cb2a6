"""Whether the topics have the replicas that they would get if they were created now."""

from collections import defaultdict
from typing import Any

from klamm.doctor.findings import Finding, counted

_USUAL_REPLICAS = 3


def check_replicas(topics: list[Any], brokers: int, configured: int | None) -> list[Finding]:
    """Takes the topics as the broker describes them."""
    wanted = configured or min(_USUAL_REPLICAS, brokers)
    short: dict[int, list[str]] = defaultdict(list)
    for topic in topics:
        replicas = min((len(part["replicas"]) for part in topic["partitions"]), default=wanted)
        if replicas < wanted:
            short[replicas].append(topic["topic"])

    cause = "KLAMM_REPLICAS calls" if configured else f"{brokers} brokers call"
    advice = (
        "Losing a broker can lose jobs. Add replicas with kafka-reassign-partitions.sh, then set "
        f"min.insync.replicas={wanted - 1} on each topic."
    )
    findings = []
    for replicas, names in sorted(short.items()):
        which = "every topic" if len(names) == len(topics) else ", ".join(sorted(names))
        message = f"{which}: {counted(replicas, 'replica')}, but {cause} for {wanted}"
        findings.append(Finding("replicas", "warning", message, advice))
    return findings
