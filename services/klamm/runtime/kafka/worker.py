"""Drives one partition of a deciding service: fence, restore, then step and commit for ever."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from contextvars import copy_context
from random import Random
from typing import Any

import structlog
from aiokafka import TopicPartition

from klamm.runtime.core import Batch, CoreFactory, PartitionId, Service
from klamm.runtime.errors import GapError
from klamm.runtime.kafka.clients import IDLE_POLL_MS, Clients
from klamm.runtime.kafka.deferral import Deferral
from klamm.runtime.kafka.pacing import Pacing
from klamm.runtime.kafka.portions import Portions
from klamm.runtime.kafka.read_progress import ReadProgress
from klamm.runtime.kafka.reading import follow, offset_ranges, read_state
from klamm.runtime.kafka.transactions import Transactions
from klamm.runtime.kafka.writing import write
from klamm.runtime.partition import Partition, Writes
from klamm.runtime.telemetry import Telemetry
from klamm.service import collector
from klamm.service.wall_clock import now_ms
from klamm_schemas.topics import TOPICS

_IDLE_CHECKPOINT_S = 5
_AFTER_COMMIT = {topic.name for topic in TOPICS if topic.follows_commit}

_restorer = ThreadPoolExecutor(1)
"""A thread, so that a long restore does not starve the group's heartbeat. More would only take
turns, and finish no partition before the last."""

log = structlog.get_logger()


class CoreWorker:
    def __init__(
        self, clients: Clients, service: Service, make_core: CoreFactory, number: int, count: int
    ) -> None:
        self._clients = clients
        self._service = service
        self._make_core = make_core
        self._partition = PartitionId(number, count, Random())
        self._topic_partitions = {
            topic.name: clients.topic_partition(topic.name, number) for topic in service.reads
        }
        self._progress: ReadProgress | None = None
        self._telemetry = Telemetry(service.name, number)
        self._plain_producer: Any = None
        self._cleanups = AsyncExitStack()
        self.positions: dict[str, int] = {}

    def why_not_ready(self) -> str | None:
        if self._progress is None:
            return "restoring"
        return "the broker does not answer" if self._progress.is_stalled else None

    async def serve(self) -> None:
        name = f"{self._service.name}.{self._partition.number}"
        try:
            # The fence comes first: only then can the state no longer change under the reader.
            async with Transactions.start(self._clients, name) as transactions:
                partition = await self._restore()
                async with self._clients.consumer() as consumer, self._cleanups:
                    follow(consumer, await self._start_positions(partition))
                    await self._work(partition, consumer, transactions)
        finally:
            if self._progress:
                collector.sweep_soon()
            self._progress = self._plain_producer = None
            self._telemetry.close()

    async def _restore(self) -> Partition:
        began_at = time.monotonic()
        tp = self._clients.topic_partition(self._service.state.name, self._partition.number)
        stored = await read_state(self._clients, tp, self._service.restores)
        with collector.restoring():
            arguments = self._service, self._make_core, self._partition, stored, self._on_gap
            restoring = _restorer.submit(copy_context().run, lambda: Partition(*arguments))
            partition = await asyncio.wrap_future(restoring)
        self.positions = dict(partition.positions)
        self._telemetry.restored(time.monotonic() - began_at)
        return partition

    async def _start_positions(self, partition: Partition) -> dict[TopicPartition, int]:
        found = await offset_ranges(self._clients, list(self._topic_partitions.values()))
        positions = {}
        for topic, tp in self._topic_partitions.items():
            (start, end), position = found[tp], partition.positions.get(topic, 0)
            if not start <= position <= end:
                self._on_gap(
                    GapError(
                        f"{partition.name} had read {tp.topic} up to offset {position}, "
                        f"but it now holds offsets {start} to {end}"
                    )
                )
            positions[tp] = min(max(start, position), end)
        return positions

    def _on_gap(self, gap: GapError) -> None:
        if not self._clients.settings.accept_gaps:
            raise gap
        log.error("going on across a gap", gap=str(gap))

    async def _work(self, partition: Partition, consumer: Any, transactions: Transactions) -> None:
        clock_topic = self._service.reads[-1].name
        progress = self._progress = ReadProgress(consumer, self._topic_partitions[clock_topic])
        saved_at, pacing, portions = time.monotonic(), Pacing(), Portions(consumer)
        deferral = Deferral()
        while True:
            # Timers wait for the first fetch, which may hold news that makes them moot.
            has_fetched = consumer.highwater(self._topic_partitions[clock_topic]) is not None
            fetched = await portions.take(_poll_ms(partition, deferral) if has_fetched else 50)
            for topic, tp in self._topic_partitions.items():
                position = partition.positions[topic] = await portions.position(tp)
                self._telemetry.lags(topic, (consumer.highwater(tp) or position) - position)
            clock = progress.clock(partition.positions[clock_topic])

            batch, pause_s = Batch(clock.now_ms), 0.0
            if fetched or (has_fetched and partition.is_due(clock)):
                records = {
                    topic: fetched.get(tp, ()) for topic, tp in self._topic_partitions.items()
                }
                batch = partition.step(records, clock)
            # A step that decided nothing can be repeated, so a heartbeat costs no transaction.
            is_behind = partition.positions != self.positions
            is_checkpoint_due = is_behind and time.monotonic() - saved_at > _IDLE_CHECKPOINT_S
            is_deferred = deferral.defers(batch)
            size = len(batch.state) + len(batch.sent) + len(batch.published)
            if (size or is_checkpoint_due) and not is_deferred:
                began_at = time.monotonic()
                await self._save(transactions, partition.seal(batch))
                saved_at, self.positions = time.monotonic(), dict(partition.positions)
                self._telemetry.saved(saved_at - began_at)
                if batch.is_awaited:
                    pacing.note_awaited(saved_at)
                pause_s = pacing.pause_s(began_at, saved_at, size)
            self._telemetry.decided(batch)
            # Also with no pause: a step that is due at once and writes nothing awaits nothing else.
            await asyncio.sleep(pause_s if self._service.is_paced else 0)

    async def _save(self, transactions: Transactions, writes: Writes) -> None:
        """If what follows the commit fails, the core is restored and must publish it again."""
        later = {tp: writes.pop(tp) for tp in list(writes) if tp[0] in _AFTER_COMMIT}
        await _commit_whole(transactions, writes)
        if later:
            if self._plain_producer is None:
                producer = self._clients.producer()
                self._plain_producer = await self._cleanups.enter_async_context(producer)
            await write(self._clients, self._plain_producer, later)


def _poll_ms(partition: Partition, deferral: Deferral) -> int:
    # An empty fetch ends no poll, and may be what shows that a node has been silent for too long.
    longest_ms = IDLE_POLL_MS if partition.check_at_ms is None else IDLE_POLL_MS // 4
    times_ms = (partition.wake_at_ms, deferral.due_ms)
    return min([longest_ms, *(max(0, at_ms - now_ms()) for at_ms in times_ms if at_ms is not None)])


async def _commit_whole(transactions: Transactions, writes: Writes) -> None:
    """Finishes even when cancelled: a transaction left open would hold up all its readers."""
    commit = asyncio.ensure_future(transactions.commit(writes))
    try:
        await asyncio.shield(commit)
    except asyncio.CancelledError:
        await asyncio.gather(commit, return_exceptions=True)
        raise
