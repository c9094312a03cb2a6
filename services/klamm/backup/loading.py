"""Writes a snapshot into an empty cluster, whose services may be running.

All of it but the usage and the tokens is one transaction, so a restore that is interrupted leaves
a cluster that is still empty. Just before the commit, each partition's owner is fenced. It then
reads its state again, as after any failed commit, and so finds the restored records.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from klamm.backup.concurrency import for_each
from klamm.backup.cut import RESTORED_HEADER
from klamm.backup.repartition import repartition
from klamm.backup.settling import settle
from klamm.backup.snapshot import Snapshot
from klamm.errors import KlammError
from klamm.runtime.core import SCHEDULER, SERVICES, Service
from klamm.runtime.kafka.clients import BROKER_ERRORS, DEADLINE_S, Clients
from klamm.runtime.kafka.layout import find_layout, join_cluster
from klamm.runtime.kafka.reading import offset_ranges, read_state
from klamm.runtime.kafka.transactions import Transactions
from klamm.runtime.kafka.writing import producer_failures, write
from klamm.runtime.partition import Writes
from klamm.service.health import Health
from klamm.service.wall_clock import now_ms
from klamm_schemas.codec import decode, encode
from klamm_schemas.private.messages import Envelope
from klamm_schemas.private.records import CHECKPOINT_KEY, EXECUTOR_KEY, ExecutorRecord
from klamm_schemas.private.usage import Reading
from klamm_schemas.topics import COMMANDS, JOB_EXISTENCE, PLACEMENTS, USAGE_BY_HOUR, partition_of

_NAME = "restore"
_TOPICS_TIMEOUT_S = 60
_RECORDS_PER_WRITE = 2000
_SLOWEST_BYTES_PER_S = 1024 * 1024
_LONGEST_TRANSACTION_S = 900
"""The most that a broker allows by default."""
_REPEAT = encode(Envelope(sender=_NAME, seq=0, messages=[]))
"""Its reader drops it. But it then saves its position, and learns that it has been fenced."""


class Restored(NamedTuple):
    partitions: int
    jobs: int
    interrupted_attempts: int


async def load(clients: Clients, snapshot: Snapshot, before_commit: Callable[[], None]) -> Restored:
    executors: list[ExecutorRecord] = []
    if layout := await find_layout(clients):
        # A restore that was killed may have created only some of them.
        await _create_topics(clients)
        await _check_no_command(clients, layout.partitions)
        # A restore that was killed has left its transaction open, which holds up every reader.
        await _fence(clients, _NAME)
        await _check_no_job(clients, layout.partitions)
        executors = await _live_executors(clients, layout.partitions)
    settled = settle(snapshot, now_ms(), executors)
    count = await _create_topics(clients)
    writes = repartition(settled, count)
    try:
        await _commit(clients, count, writes, snapshot.usage, before_commit)
    except BaseException:
        with suppress(*BROKER_ERRORS):
            await _fence(clients, _NAME)
        raise
    keys = [key for n in range(count) for key, _ in writes.get((JOB_EXISTENCE.name, n), ())]
    jobs = sum(not key.startswith(b"~") for key in keys)
    return Restored(count, jobs, settled.interrupted_attempts)


async def _commit(
    clients: Clients,
    count: int,
    writes: Writes,
    usage: Mapping[bytes, bytes],
    before_commit: Callable[[], None],
) -> None:
    owners = [(service, number) for service in SERVICES for number in range(count)]
    repeats: Writes = {(s.inbox.name, number): [(_NAME.encode(), _REPEAT)] for s, number in owners}
    # An owner that starts after its fence waits for the transaction only where it has a record.
    barriers: Writes = {(s.state.name, number): [(b"~restore", None)] for s, number in owners}
    timeout_s = _transaction_timeout_s(writes, len(owners))
    async with clients.producer(clients.name(_NAME), timeout_s) as producer:
        # Again, now that no other restore can commit.
        await _check_no_job(clients, count)
        await producer.begin_transaction()
        await _write_in_parts(clients, producer, barriers)
        # Or an executor that joined meanwhile would be stored over its restored cordons.
        await _fence_owners(clients, [SCHEDULER], count)
        await _write_in_parts(clients, producer, writes)
        await _write_in_parts(clients, producer, repeats)
        await _fence_owners(clients, SERVICES, count)
        # A later command is read only by an owner that has the restored state.
        await _check_no_command(clients, count)
        # Faust reads no transactions. Written again, these records change nothing.
        async with clients.producer() as plain:
            await _write_in_parts(clients, plain, _usage_writes(usage, count))
        before_commit()
        with producer_failures():
            async with asyncio.timeout(3 * DEADLINE_S):
                await producer.commit_transaction()


async def _create_topics(clients: Clients) -> int:
    """Returns the number of partitions."""
    try:
        async with asyncio.timeout(_TOPICS_TIMEOUT_S):
            return (await join_cluster(clients, Health())).partitions
    except TimeoutError:
        raise KlammError(f"the topics could not be created in {_TOPICS_TIMEOUT_S} s") from None


async def _check_no_command(clients: Clients, count: int) -> None:
    commands = [clients.topic_partition(COMMANDS.name, number) for number in range(count)]
    if any(offsets.end for offsets in (await offset_ranges(clients, commands)).values()):
        raise _not_empty(clients, "it has been sent commands")


async def _check_no_job(clients: Clients, count: int) -> None:
    for number in range(count):
        stored = await read_state(clients, clients.topic_partition(JOB_EXISTENCE.name, number))
        if stored.keys() - {CHECKPOINT_KEY}:
            raise _not_empty(clients, "it has jobs or definitions")


def _not_empty(clients: Clients, why: str) -> KlammError:
    return KlammError(
        f"the cluster under the prefix {clients.name('')} at {clients.settings.kafka} is not "
        f"empty: {why}. Restore into a new one, such as under another KLAMM_TOPIC_PREFIX"
    )


async def _live_executors(clients: Clients, count: int) -> list[ExecutorRecord]:
    executors = []
    for number in range(count):
        stored = await read_state(clients, clients.topic_partition(PLACEMENTS.name, number))
        for key, value in stored.items():
            if key.startswith(EXECUTOR_KEY):
                executors.append(decode(ExecutorRecord, value))
    return [executor for executor in executors if executor.lost_at_ms is None]


async def _fence_owners(clients: Clients, services: Iterable[Service], count: int) -> None:
    names = [f"{service.name}.{number}" for service in services for number in range(count)]
    await for_each(names, partial(_fence, clients))


async def _fence(clients: Clients, name: str) -> None:
    """Aborts that writer's open transaction, and makes the broker refuse its next."""
    async with Transactions.start(clients, name):
        pass


def _usage_writes(usage: Mapping[bytes, bytes], count: int) -> Writes:
    writes: Writes = defaultdict(list)
    for key, value in usage.items():
        _, queue, _, _ = key.decode().split("/")
        # It was read after the meters, so its revision could hide their next readings.
        reading = replace(decode(Reading, value), revision=0)
        writes[USAGE_BY_HOUR.name, partition_of(queue, count)].append((key, encode(reading)))
    return writes


async def _write_in_parts(clients: Clients, producer: Any, writes: Writes) -> None:
    """Each part has a deadline of its own."""
    for place, records in writes.items():
        for first in range(0, len(records), _RECORDS_PER_WRITE):
            part = records[first : first + _RECORDS_PER_WRITE]
            with producer_failures():
                await write(clients, producer, {place: part}, [RESTORED_HEADER])


def _transaction_timeout_s(writes: Writes, owners: int) -> int:
    """No longer than needed, since a restore that is killed holds up the services for this long."""
    size = sum(len(value or b"") for records in writes.values() for _, value in records)
    return min(3 * DEADLINE_S + owners + size // _SLOWEST_BYTES_PER_S, _LONGEST_TRANSACTION_S)
