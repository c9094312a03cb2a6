"""Whether each service runs and keeps up, as its consumer group shows."""

import asyncio
import time
from typing import Any

from klamm.doctor.findings import Finding, counted
from klamm.runtime.core import DEDUPER
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.lag import GROUPS, LATE_AFTER_S, backlog_of, committed, lags_of, read_by
from klamm.runtime.kafka.reading import offset_ranges

_LARGE_BACKLOG = 1000
_UNITS = {
    "admission": " One cohort is served by one instance.",
    "scheduler": " One pool is served by one instance.",
}


async def check_services(clients: Clients, admin: Any, partitions: int) -> list[Finding]:
    checks = (_check(clients, admin, name, partitions) for name in GROUPS)
    return [*await asyncio.gather(*checks), await _check_backlog(clients, admin, partitions)]


async def _check_backlog(clients: Clients, admin: Any, partitions: int) -> Finding:
    inputs = read_by(clients, DEDUPER.name, partitions)
    backlog = backlog_of(await committed(clients, admin, DEDUPER.name, inputs))
    if backlog is None:
        return Finding("backlog", "ok", "the deduper has not reported it")
    if backlog < _LARGE_BACKLOG:
        return Finding("backlog", "ok", f"the deduper holds {counted(backlog, 'command')}")
    message = f"the deduper holds {backlog} commands that the rescheduler has not taken yet"
    advice = "Their jobs do not exist until then. If it does not shrink, look at the rescheduler."
    return Finding("backlog", "warning", message, advice)


async def _check(clients: Clients, admin: Any, name: str, partitions: int) -> Finding:
    group = clients.name(name)
    # Against the ends as they are now: a service that gets there soon is keeping up.
    found = await offset_ranges(clients, read_by(clients, name, partitions))
    deadline = time.monotonic() + LATE_AFTER_S
    first_lags = lags = lags_of(found, await committed(clients, admin, name, found))
    while (instances := await _instances(admin, group)) and lags and time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        lags = lags_of(found, await committed(clients, admin, name, found))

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
    message = f"{running}, more than {LATE_AFTER_S} s behind; lag {lag}"
    return Finding(name, "warning", message, advice + _UNITS.get(name, ""))


async def _instances(admin: Any, group: str) -> int:
    (response,) = await admin.describe_consumer_groups([group])
    return len(response.to_object()["groups"][0]["members"])
