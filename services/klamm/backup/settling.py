"""Lets the real cores read all that a snapshot left unread, in memory, until none has more to say.

The clock stands at the time of the snapshot, so no timer fires that was not due then. Commands in
the deduper's backlog are carried out like any others.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random

from klamm.backup.scheduler import CAUSE, DesertedScheduler
from klamm.backup.snapshot import Snapshot
from klamm.local.cores import cores
from klamm.runtime.core import SCHEDULER, SERVICES, Clock
from klamm.runtime.memory import MemoryBus, MemoryRecord
from klamm_schemas.private.records import ExecutorRecord
from klamm_schemas.topics import CATALOG, DEAD_LETTERS, EVENTS, Topic


@dataclass
class Settled:
    """A cluster in which no message is under way, and no attempt has a node."""

    partitions: int
    stored: dict[tuple[str, int], dict[str, bytes]]
    """By state topic and partition."""
    published: dict[Topic, list[tuple[bytes, bytes | None]]] = field(default_factory=dict)
    """What the cores wrote on the way there, for users and for the view."""

    @property
    def interrupted_attempts(self) -> int:
        events = (json.loads(value or b"") for _, value in self.published[EVENTS])
        return sum(e["type"] == "attempt_ended" and e["message"] == CAUSE for e in events)


def settle(
    snapshot: Snapshot,
    now_ms: int,
    executors: Sequence[ExecutorRecord] = (),
    random: Random | None = None,
) -> Settled:
    """`executors` are those that the new cluster has already."""
    scheduler = partial(DesertedScheduler, restored_at_ms=now_ms, newcomers=executors)
    bus = MemoryBus(cores() | {SCHEDULER: scheduler}, random or Random(), snapshot.partitions)
    for service in SERVICES:
        for number, copy in enumerate(snapshot.services[service.name]):
            bus.stored[service.state.name, number].update(copy.stored)
            bus.restore(service, number)
            for topic, records in copy.unread.items():
                unread = (MemoryRecord(r.offset, r.key, r.value, r.headers) for r in records)
                bus.unread[topic, number].extend(unread)

    settled = Settled(snapshot.partitions, bus.stored)
    for published in (EVENTS, DEAD_LETTERS, CATALOG):
        bus.listen(published, partial(_append, settled.published.setdefault(published, [])))

    clock = Clock(snapshot.taken_at_ms, snapshot.taken_at_ms, snapshot.taken_at_ms)
    for (service, number), partition in bus.partitions.items():
        if service is SCHEDULER:
            # All reports in one step, since it listens to none after its first.
            most = max(len(bus.unread[topic.name, number]) for topic in service.reads)
            bus.step(partition, clock, most)
    while bus.step_all(clock):
        pass
    return settled


def _append(records: list[tuple[bytes, bytes | None]], key: bytes, value: bytes | None) -> None:
    records.append((key, value))
