"""How far each service is behind, as its group's offsets show. This works for a frozen one too."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from aiokafka import OffsetAndMetadata, TopicPartition
from aiokafka.errors import GroupCoordinatorNotAvailableError

from klamm.runtime.core import SERVICES
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import OffsetRange
from klamm.runtime.telemetry import BACKLOG
from klamm_schemas.topics import PROJECTED, USAGE

LATE_AFTER_S = 12
"""This is long enough for an idle service to save its position and commit it."""

GROUPS = {service.name: service.reads for service in SERVICES} | {
    "projector": PROJECTED,
    "accounting": (USAGE,),
}

_BACKLOG_NOTE = "backlog="
_MOST_SAMPLES = 200

Ranges = Mapping[TopicPartition, OffsetRange]
Committed = Mapping[TopicPartition, OffsetAndMetadata]


class Lag(NamedTuple):
    records: int
    seconds: float


class LagMeter:
    """Turns one group's offsets into time, by remembering when its topics ended where."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Ranges]] = deque()

    def measure(self, now: float, found: Ranges, offsets: Committed) -> Lag:
        """The time is a lower bound, since a record counts from when it was first seen."""
        if len(self._samples) >= _MOST_SAMPLES:
            self._samples = deque(list(self._samples)[::2])
        self._samples.append((now, found))
        while self._samples and not _still_waits(self._samples[0][1], found, offsets):
            self._samples.popleft()
        waited_s = now - self._samples[0][0] if self._samples else 0
        return Lag(lags_of(found, offsets).total(), waited_s)


def read_by(clients: Clients, service: str, partitions: int) -> list[TopicPartition]:
    return [clients.topic_partition(t.name, n) for t in GROUPS[service] for n in range(partitions)]


async def committed(
    clients: Clients, admin: Any, service: str, topic_partitions: Iterable[TopicPartition]
) -> Committed:
    """Has each of those partitions, with the offset -1 if the group has committed none."""
    group, wanted = clients.name(service), list(topic_partitions)
    offsets: Committed = await admin.list_consumer_group_offsets(group, partitions=wanted)
    # aiokafka drops an error of the whole group, as while its coordinator loads or moves.
    if any(tp not in offsets for tp in wanted):
        raise GroupCoordinatorNotAvailableError(f"it gave no offsets for {group}")
    return offsets


def lags_of(found: Ranges, offsets: Committed) -> Counter[int]:
    """Returns the lag of each partition that has any."""
    lags: Counter[int] = Counter()
    for tp, (start, end) in found.items():
        lags[tp.partition] += max(0, end - max(start, offsets[tp].offset))
    return +lags


def backlog_notes() -> dict[int, str]:
    """The backlog of this process, to commit with its offsets. Those alone would hide it."""
    return {
        int(sample.labels["partition"]): f"{_BACKLOG_NOTE}{sample.value:.0f}"
        for family in BACKLOG.collect()
        for sample in family.samples
    }


def backlog_of(offsets: Committed) -> int | None:
    """None if no partition has a note, as under a deduper of the first release."""
    sizes = {
        tp.partition: int(size)
        for tp, (_, note) in offsets.items()
        if (size := (note or "").removeprefix(_BACKLOG_NOTE)).isdecimal()
    }
    return sum(sizes.values()) if sizes else None


def _still_waits(sample: Ranges, found: Ranges, offsets: Committed) -> bool:
    """Not for records that have expired since, or that a restore has taken away."""
    return any(
        max(found[tp].start, offsets[tp].offset) < end <= found[tp].end
        for tp, (_, end) in sample.items()
    )
