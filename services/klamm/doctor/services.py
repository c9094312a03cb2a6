"""Whether each service runs and keeps up, as its consumer group shows."""

import asyncio
import time
from collections import Counter
from typing import Any

from aiokafka import TopicPartition

from klamm.doctor.findings import Finding, counted
from klamm.runtime.core import SERVICES
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import OffsetRange, offset_ranges
from klamm_schemas.topics import PROJECTED, USAGE, Topic

_TIMEOUT_S = 12
"""This is long enough for an idle service to save its position and commit it."""

_GROUPS = {service.name: service.reads for service in SERVICES} | {
    "projector": PROJECTED,
    "accounting": (USAGE,),
}
_UNITS = {
    "admission": " One cohort is served by one instance.",
    "scheduler": " One pool is served by one instance.",
}


async def check_services(clients: Clients, admin: Any, partitions: int) -> list[Finding]:
    checks = (_check(clients, admin, name, topics, partitions) for name, topics in _GROUPS.items())
    return await asyncio.gather(*checks)


async def _check(
    clients: Clients, admin: Any, name: str, topics: tuple[Topic, ...], partitions: int
) -> Finding:
    group = clients.name(name)
    topic_partitions = [
        clients.topic_partition(t.name, number) for t in topics for number in range(partitions)
    ]
    # Against the ends as they are now: a service that gets there soon is keeping up.
    found, deadline = await offset_ranges(clients, topic_partitions), time.monotonic() + _TIMEOUT_S
    first_lags = lags = await _lags(admin, group, found)
    while (instances := await _instances(admin, group)) and lags and time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        lags = await _lags(admin, group, found)

    lag = lags.total()
    if not instances:
        advice = f"Start one with `klamm serve {name}`. Its work waits in Kafka."
        return Finding(name, "fault", f"no instance is running; lag {lag}", advice)
    running = counted(instances, "instance")
    if not lag:
        return Finding(name, "ok", f"{running}, keeping up")
    if stuck := [str(number) for number in sorted(lags) if lags[number] >= first_lags[number]]:
        advice = "It may be restoring, frozen or cut off. Its /readyz and its log say which."
        return Finding(name, "fault", f"{running}, stuck in partition {', '.join(stuck)}", advice)
    advice = "Add an instance." if instances < partitions else "Give its instances more CPU."
    message = f"{running}, more than {_TIMEOUT_S} s behind; lag {lag}"
    return Finding(name, "warning", message, advice + _UNITS.get(name, ""))


async def _lags(admin: Any, group: str, found: dict[TopicPartition, OffsetRange]) -> Counter[int]:
    """Returns the lag of each partition that has any."""
    committed = await admin.list_consumer_group_offsets(group, partitions=list(found))
    lags: Counter[int] = Counter()
    for tp, (start, end) in found.items():
        lags[tp.partition] += max(0, end - max(start, committed[tp].offset))
    return +lags


async def _instances(admin: Any, group: str) -> int:
    (response,) = await admin.describe_consumer_groups([group])
    return len(response.to_object()["groups"][0]["members"])
