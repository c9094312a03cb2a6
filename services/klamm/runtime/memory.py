"""The in-memory bus, for `klamm run` and for simulation.

It carries the same bytes as Kafka does and keeps the same compacted state, so a partition can be
thrown away and restored here too.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from random import Random
from typing import NamedTuple

from klamm.runtime.core import Clock, CoreFactory, Headers, PartitionId, Service
from klamm.runtime.partition import Partition, Writes
from klamm_schemas.topics import Topic, partition_of

Listener = Callable[[bytes, bytes | None], None]

_RECORDS_PER_STEP = 5000


class MemoryRecord(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class MemoryBus:
    def __init__(
        self, cores: Mapping[Service, CoreFactory], random: Random, partitions: int = 1
    ) -> None:
        self._cores = cores
        self._random = random
        self._count = partitions
        self._listeners: dict[str, list[Listener]] = defaultdict(list)
        self._offsets: dict[tuple[str, int], int] = defaultdict(int)
        served = [(service, number) for service in cores for number in range(partitions)]
        self.unread: dict[tuple[str, int], deque[MemoryRecord]] = {
            (topic.name, number): deque() for service, number in served for topic in service.reads
        }
        self.stored: dict[tuple[str, int], dict[str, bytes]] = {
            (service.state.name, number): {} for service, number in served
        }
        self.partitions: dict[tuple[Service, int], Partition] = {}
        for service, number in served:
            self.restore(service, number)

    def listen(self, topic: Topic, listener: Listener) -> None:
        self._listeners[topic.name].append(listener)

    def produce(self, topic: Topic, key: str, value: bytes) -> None:
        self.append({(topic.name, partition_of(key, self._count)): [(key.encode(), value)]})

    def restore(self, service: Service, number: int) -> None:
        """Forget a partition's memory, as a crash does, and rebuild it from its records."""
        partition_id = PartitionId(number, self._count, self._random)
        stored = dict(self.stored[service.state.name, number])
        self.partitions[service, number] = Partition(
            service, self._cores[service], partition_id, stored
        )

    def has_work(self, partition: Partition, clock: Clock) -> bool:
        number = partition.id.number
        return partition.is_due(clock) or any(
            self.unread[topic.name, number] for topic in partition.service.reads
        )

    def step(self, partition: Partition, clock: Clock, most: int = _RECORDS_PER_STEP) -> None:
        records = {}
        for topic in partition.service.reads:
            unread = self.unread[topic.name, partition.id.number]
            records[topic.name] = [unread.popleft() for _ in range(min(most, len(unread)))]
        self.append(partition.seal(partition.step(records, clock)))

    def step_all(self, clock: Clock) -> bool:
        """Step each partition that has work. Returns whether any had."""
        stepped = False
        for partition in self.partitions.values():
            if self.has_work(partition, clock):
                self.step(partition, clock)
                stepped = True
        return stepped

    def wake_at_ms(self) -> int | None:
        times = [partition.wake_at_ms for partition in self.partitions.values()]
        return min((time for time in times if time is not None), default=None)

    def append(self, writes: Writes, headers: Headers = ()) -> None:
        """Each of the records gets the headers."""
        for place, records in writes.items():
            unread, stored = self.unread.get(place), self.stored.get(place)
            listeners = self._listeners[place[0]]
            for key, value in records:
                if unread is not None:
                    unread.append(MemoryRecord(self._offsets[place], key, value, headers))
                    self._offsets[place] += 1
                elif stored is not None and value is not None:
                    stored[key.decode()] = value
                elif stored is not None:
                    stored.pop(key.decode(), None)
                for listener in listeners:
                    listener(key, value)
