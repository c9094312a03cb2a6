"""Reads a snapshot from a cluster. It writes nothing, and no service waits for it."""

from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from klamm.accounting.hours import keep
from klamm.backup.concurrency import for_each
from klamm.backup.cut import Inbox, StateLog, make_consistent
from klamm.backup.snapshot import PartitionCopy, Snapshot, UnreadRecord
from klamm.errors import KlammError
from klamm.runtime.core import SERVICES, Record
from klamm.runtime.errors import GapError
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import find_layout
from klamm.runtime.kafka.reading import OffsetRange, offset_ranges, read_range, read_state
from klamm.service.wall_clock import now_ms
from klamm_schemas.codec import decode
from klamm_schemas.private.records import Checkpoint
from klamm_schemas.private.usage import HourlyUsage
from klamm_schemas.topics import USAGE, USAGE_BY_HOUR

_MOST_PASSES = 30
_MOST_CUTS = 3


async def capture(clients: Clients) -> Snapshot:
    layout = await find_layout(clients)
    if layout is None:
        raise KlammError(
            f"there is no cluster under the prefix {clients.name('')} at {clients.settings.kafka}"
        )
    logs = [StateLog(service, n) for service in SERVICES for n in range(layout.partitions)]
    copies = await _read_partitions(clients, logs)
    return Snapshot(
        taken_at_ms=now_ms(),
        partitions=layout.partitions,
        services={s.name: [copies[log] for log in logs if log.service is s] for s in SERVICES},
        # Afterwards, or it could lack an hour that the scheduler has closed and forgotten.
        usage=await _read_usage(clients, layout.partitions),
    )


async def _read_partitions(clients: Clients, logs: list[StateLog]) -> dict[StateLog, PartitionCopy]:
    for _ in range(_MOST_CUTS - 1):
        # A service may have trimmed its inbox beyond the cut. A later cut does not need that part.
        with suppress(GapError, OffsetOutOfRangeError):
            return await _read_cut(clients, logs)
    return await _read_cut(clients, logs)


async def _read_cut(clients: Clients, logs: list[StateLog]) -> dict[StateLog, PartitionCopy]:
    await _catch_up(clients, logs)
    make_consistent(logs)
    checkpoints = {log.name: log.checkpoint for log in logs}
    read = [clients.topic_partition(t.name, log.number) for log in logs for t in log.service.reads]
    offsets = await offset_ranges(clients, read)
    copies = {}

    async def copy(log: StateLog) -> None:
        unread = await _read_unread(clients, log, checkpoints, offsets)
        copies[log] = PartitionCopy(stored=log.stored, unread=unread)

    await for_each(logs, copy)
    return copies


async def _catch_up(clients: Clients, logs: list[StateLog]) -> None:
    """Advances each log to about now, and reads further ahead than a consistent cut can lie.

    Whatever a partition had received before the first look at the ends was committed by its sender
    before the second.
    """
    places = {log: clients.topic_partition(log.service.state.name, log.number) for log in logs}

    async def read_ahead(log: StateLog) -> None:
        tp, log.is_in_doubt = places[log], False
        unread = OffsetRange(max(log.position, second[tp].start), second[tp].end)
        async for records in read_range(clients, tp, unread):
            log.add(records)
            log.advance_to(first[tp].end)
        log.reach(unread.end)
        log.advance_to(first[tp].end)

    for _ in range(_MOST_PASSES):
        first = await offset_ranges(clients, list(places.values()))
        second = await offset_ranges(clients, list(places.values()))
        await for_each(logs, read_ahead)
        if not any(log.is_in_doubt for log in logs):
            return
    raise KlammError(
        "the state topics cannot be read as they stood at one time: the broker compacts them "
        "within seconds of each write, or the services' transactions keep failing"
    )


async def _read_unread(
    clients: Clients,
    log: StateLog,
    checkpoints: dict[str, Checkpoint],
    offsets: dict[TopicPartition, OffsetRange],
) -> dict[str, list[UnreadRecord]]:
    async def beyond_the_cut(topic: str) -> list[Record]:
        tp = clients.topic_partition(topic, log.number)
        (start, end), position = offsets[tp], checkpoints[log.name].positions.get(topic, 0)
        if not start <= position <= end:
            raise GapError(
                f"{log.name} had read {tp.topic} up to offset {position}, "
                f"but it now holds offsets {start} to {end}"
            )
        return await _read_all(clients, tp, OffsetRange(position, end))

    inbox = Inbox(log, checkpoints)
    inbox.add(await beyond_the_cut(log.service.inbox.name))
    inbox.check_is_whole()
    unread = {log.service.inbox.name: inbox.under_way}
    if intake := log.service.intake:
        unread[intake.name] = list(map(UnreadRecord.of, await beyond_the_cut(intake.name)))
    return unread


async def _read_usage(clients: Clients, partitions: int) -> dict[bytes, bytes]:
    """Accounting's table, with the readings that it has yet to take in."""
    sources = [clients.topic_partition(USAGE.name, number) for number in range(partitions)]
    async with clients.admin() as admin:
        taken = await admin.list_consumer_group_offsets(clients.name("accounting"))
    offsets = await offset_ranges(clients, sources)
    hours: dict[bytes, bytes] = {}

    async def read(tp: TopicPartition) -> None:
        table = await read_state(clients, clients.topic_partition(USAGE_BY_HOUR.name, tp.partition))
        hours.update((key.encode(), value) for key, value in table.items())
        start, end = offsets[tp]
        position = max(start, taken[tp].offset if tp in taken else 0)
        for record in await _read_all(clients, tp, OffsetRange(position, end)):
            # Accounting skips such a record too.
            with suppress(ValueError):
                keep(hours, decode(HourlyUsage, record.value or b""))

    await for_each(sources, read)
    return hours


async def _read_all(clients: Clients, tp: TopicPartition, offsets: OffsetRange) -> list[Record]:
    try:
        return [record async for records in read_range(clients, tp, offsets) for record in records]
    except TimeoutError:
        raise KlammError(
            f"partition {tp.partition} of {tp.topic} cannot be read to its end. The broker does "
            "not answer, or a producer has left a transaction open there"
        ) from None
