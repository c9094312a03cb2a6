"""Commits a step's writes as one Kafka transaction.

All of its records are known when it begins, so it is three requests in a row: name the partitions,
send the records, and commit. aiokafka's producer would pass each through queues and background
tasks, which takes longer than the requests do. This sends them itself, on aiokafka's connections.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiokafka import TopicPartition, errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import (
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
)
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from klamm.runtime.kafka.clients import BATCH_BYTES, DEADLINE_S, RETRY_AFTER_MS, Clients
from klamm.runtime.partition import Writes
from klamm.service.wall_clock import now_ms

T = TypeVar("T")

_ALL_REPLICAS = -1
_RECORD_FORMAT = 2
_SEQUENCES = 2**31
_MARKERS_S = 0.001
"""About how long the broker takes to finish one transaction. Until then it begins no other."""
_NO_FAULT = (errors.NoError, errors.OperationNotAttempted, errors.DuplicateSequenceNumber)
"""The second stands beside another partition's error. The third says that the batch is there."""


class Transactions:
    """The one writer of a partition. Starting it fences every earlier one.

    After any error the last commit may or may not have landed: drop this and restore.
    """

    def __init__(self, clients: Clients, connections: Any, name: str) -> None:
        self._clients = clients
        self._connections = connections
        self._name = clients.name(name)
        self._coordinator: int | None = None
        self._producer_id = self._epoch = -1
        self._sequences: dict[TopicPartition, int] = defaultdict(int)
        self._is_broken = False

    @classmethod
    @asynccontextmanager
    async def start(cls, clients: Clients, name: str) -> AsyncIterator["Transactions"]:
        async with clients.connections() as connections:
            transactions = cls(clients, connections, name)
            async with asyncio.timeout(3 * DEADLINE_S):
                await transactions._retrying(transactions._fence)
            yield transactions

    async def commit(self, writes: Writes) -> None:
        if self._is_broken:
            raise errors.KafkaError("an earlier transaction has failed")
        self._is_broken = True
        unsent = {
            self._clients.topic_partition(*place): records
            for place, records in writes.items()
            if records
        }
        async with asyncio.timeout(DEADLINE_S):
            await self._retrying(self._add_partitions, unsent)
            batches = {tp: list(self._batches(tp, records)) for tp, records in unsent.items()}
            while batches:
                await self._retrying(self._send_first_batches, batches)
            unanswered: list[errors.KafkaError] = []
            await self._retrying(self._end, unanswered)
        if unanswered:
            # If it turned up later it would commit half of another transaction (KAFKA-17754).
            # A new writer has a new epoch, which makes the broker refuse it.
            raise errors.KafkaError("a commit request got no answer, and may still arrive")
        self._is_broken = False

    async def _retrying(self, step: Callable[..., Awaitable[None]], *arguments: object) -> None:
        while True:
            try:
                return await step(*arguments)
            except errors.ConcurrentTransactions:
                await asyncio.sleep(_MARKERS_S)
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
                self._coordinator = None
                await self._connections.force_metadata_update()
                await asyncio.sleep(RETRY_AFTER_MS / 1000)

    async def _fence(self) -> None:
        # A dead writer's open transaction holds up every reader for this long.
        request = InitProducerIdRequest(self._name, transaction_timeout_ms=DEADLINE_S * 1000)
        answer = await self._ask_coordinator(request)
        _check(answer.error_code, self._name)
        self._producer_id, self._epoch = answer.producer_id, answer.producer_epoch

    async def _add_partitions(self, topic_partitions: Iterable[TopicPartition]) -> None:
        topics = _by_topic({tp: tp.partition for tp in topic_partitions})
        request = AddPartitionsToTxnRequest(self._name, self._producer_id, self._epoch, topics)
        for topic, partitions in (await self._ask_coordinator(request)).errors:
            for _, error_code in partitions:
                _check(error_code, topic)

    async def _send_first_batches(self, batches: dict[TopicPartition, list[bytearray]]) -> None:
        """A request takes one batch for each partition. Those that are stored leave `batches`."""
        by_leader: dict[int, dict[TopicPartition, tuple[int, bytearray]]] = defaultdict(dict)
        for tp, (first, *_) in batches.items():
            by_leader[await self._leader_of(tp)][tp] = tp.partition, first

        async def send(leader: int) -> None:
            topics = _by_topic(by_leader[leader])
            request = ProduceRequest(self._name, _ALL_REPLICAS, DEADLINE_S * 1000, topics)
            for topic, partitions in (await self._connections.send(leader, request)).topics:
                for partition, error_code, *_ in partitions:
                    _check(error_code, topic)
                    del batches[tp := TopicPartition(topic, partition)][0]
                    if not batches[tp]:
                        del batches[tp]

        if len(by_leader) == 1:
            await send(*by_leader)
            return
        for failure in await asyncio.gather(*map(send, by_leader), return_exceptions=True):
            if failure:
                raise failure

    async def _end(self, unanswered: list[errors.KafkaError]) -> None:
        request = EndTxnRequest(self._name, self._producer_id, self._epoch, True)
        coordinator = await self._find_coordinator()
        try:
            answer = await self._connections.send(coordinator, request)
        except errors.KafkaError as error:
            unanswered.append(error)
            raise
        _check(answer.error_code, self._name)

    async def _ask_coordinator(self, request: object) -> Any:
        return await self._connections.send(await self._find_coordinator(), request)

    async def _find_coordinator(self) -> int:
        if self._coordinator is None:
            lookup = self._connections.coordinator_lookup(CoordinationType.TRANSACTION, self._name)
            self._coordinator = await lookup
        return self._coordinator

    async def _leader_of(self, tp: TopicPartition) -> int:
        cluster = self._connections.cluster
        if cluster.leader_for_partition(tp) is None:
            await self._connections.add_topic(tp.topic)
        leader: int | None = cluster.leader_for_partition(tp)
        if leader is None or leader < 0:
            raise errors.LeaderNotAvailableError(tp.topic)
        return leader

    def _batches(
        self, tp: TopicPartition, records: list[tuple[bytes, bytes | None]]
    ) -> Iterator[bytearray]:
        """Their sequence numbers let the broker drop one that is sent again."""
        at_ms, headers = now_ms(), list[object]()
        batch, count = self._new_batch(tp), 0
        for key, value in records:
            if batch.append(count, at_ms, key, value, headers) is None:
                yield self._built(tp, batch, count)
                batch, count = self._new_batch(tp), 0
                batch.append(count, at_ms, key, value, headers)
            count += 1
        yield self._built(tp, batch, count)

    def _new_batch(self, tp: TopicPartition) -> Any:
        return DefaultRecordBatchBuilder(
            magic=_RECORD_FORMAT,
            compression_type=0,
            is_transactional=True,
            producer_id=self._producer_id,
            producer_epoch=self._epoch,
            base_sequence=self._sequences[tp],
            batch_size=BATCH_BYTES,
        )

    def _built(self, tp: TopicPartition, batch: Any, count: int) -> bytearray:
        self._sequences[tp] = (self._sequences[tp] + count) % _SEQUENCES
        built: bytearray = batch.build()
        return built


def _by_topic(items: Mapping[TopicPartition, T]) -> list[tuple[str, list[T]]]:
    topics: dict[str, list[T]] = defaultdict(list)
    for tp, item in items.items():
        topics[tp.topic].append(item)
    return list(topics.items())


def _check(error_code: int, subject: str) -> None:
    error = errors.for_code(error_code)
    if error is errors.InvalidProducerEpoch:
        raise errors.ProducerFenced
    if error not in _NO_FAULT:
        raise error(subject)
