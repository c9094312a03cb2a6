"""The traps in Kafka's transactions, each on the real broker."""

import asyncio
import secrets

import pytest
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaConnectionError, KafkaError, ProducerFenced
from aiokafka.producer.producer import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import EndTxnRequest
from confluent_kafka.admin import NewTopic

from klamm.runtime.kafka import patches, reading
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import offset_ranges, read_state
from klamm.runtime.kafka.transactions import Transactions
from klamm.runtime.kafka.writing import write
from klamm.service.settings import ServiceSettings
from tests.support.outsider import Outsider


@pytest.fixture
def outsider(servers):
    outsider = Outsider(servers.kafka, f"test-{secrets.token_hex(3)}.")
    config = {"cleanup.policy": "compact", "max.message.bytes": "1000", "segment.ms": "50"}
    config |= {"min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    topics = [NewTopic(outsider.prefix + name, 1, config=config) for name in ("state", "other")]
    for created in outsider.admin.create_topics(topics).values():
        created.result()
    yield outsider
    outsider.close()


@pytest.fixture
def clients(servers, outsider):
    return Clients(ServiceSettings(kafka=servers.kafka, topic_prefix=outsider.prefix), "test")


def put(value, topic="state"):
    return {(topic, 0): [(b"key", value)]}


async def take_over(clients):
    async with Transactions.start(clients, "writer"):
        return await read_state(clients, clients.topic_partition("state", 0))


def test_a_transaction_with_a_failed_send_leaves_nothing(clients):
    async def story():
        async with Transactions.start(clients, "writer") as writer:
            await writer.commit(put(b"old"))
            with pytest.raises(KafkaError):
                await writer.commit(put(b"new") | put(b"x" * 2000, "other"))
        assert await take_over(clients) == {"key": b"old"}

    asyncio.run(story())


def test_a_writer_that_is_fenced_in_the_middle_of_a_transaction_leaves_nothing(
    clients, monkeypatch
):
    send = AIOKafkaClient.send

    async def overtaken(self, node_id, request, **options):
        if isinstance(request, ProduceRequest):
            await take_over(clients)
        return await send(self, node_id, request, **options)

    async def story():
        async with Transactions.start(clients, "writer") as old:
            with pytest.raises(ProducerFenced):
                await old.commit(put(b"zombie") | put(b"zombie", "other"))
        assert await take_over(clients) == {}

    monkeypatch.setattr(AIOKafkaClient, "send", overtaken)
    asyncio.run(story())


def test_records_whose_answer_is_lost_are_stored_once(clients, monkeypatch):
    send, swallowed = AIOKafkaClient.send, []

    async def lossy(self, node_id, request, **options):
        answer = await send(self, node_id, request, **options)
        if isinstance(request, ProduceRequest) and not swallowed:
            swallowed.append(request)
            raise KafkaConnectionError
        return answer

    async def story():
        state = clients.topic_partition("state", 0)
        async with Transactions.start(clients, "writer") as writer, clients.consumer() as reader:
            reading.follow(reader, {state: 0})
            await writer.commit(put(b"once"))
            await writer.commit({("state", 0): [(b"last", b"last")]})
            assert [(await reader.getone()).value for _ in range(2)] == [b"once", b"last"]
        assert swallowed

    monkeypatch.setattr(AIOKafkaClient, "send", lossy)
    asyncio.run(story())


def test_a_state_is_never_read_up_to_the_middle_of_a_transaction(clients, monkeypatch):
    async def story():
        async with clients.producer(clients.name("restore")) as producer:

            async def commit_after_the_look(*arguments):
                offsets = await offset_ranges(*arguments)
                await write(clients, producer, {("state", 0): [(b"second", b"2")]})
                await producer.commit_transaction()
                return offsets

            await producer.begin_transaction()
            await write(clients, producer, {("state", 0): [(b"first", b"1")]})
            monkeypatch.setattr(reading, "offset_ranges", commit_after_the_look)
            # One batch for each fetch.
            monkeypatch.setattr(clients, "consumer", with_small_fetches(clients.consumer))
            state = await read_state(clients, clients.topic_partition("state", 0))
        assert state == {"first": b"1", "second": b"2"}

    def with_small_fetches(consumer):
        return lambda **options: consumer(**options | {"max_partition_fetch_bytes": 1})

    asyncio.run(story())


def test_a_new_writer_fences_the_old_one(clients):
    async def story():
        async with Transactions.start(clients, "writer") as old:
            await old.commit(put(b"old"))
            await take_over(clients)
            for _ in range(2):
                with pytest.raises(KafkaError):
                    await old.commit(put(b"zombie"))
        assert await take_over(clients) == {"key": b"old"}

    asyncio.run(story())


def test_a_commit_request_that_got_no_answer_ends_the_writer(clients, monkeypatch):
    send, swallowed = AIOKafkaClient.send, []

    async def lossy(self, node_id, request, **options):
        if isinstance(request, EndTxnRequest) and not swallowed:
            swallowed.append(request)
            raise KafkaConnectionError
        return await send(self, node_id, request, **options)

    async def story():
        async with Transactions.start(clients, "writer") as writer:
            with pytest.raises(KafkaError, match="may still arrive"):
                await writer.commit(put(b"landed"))
        assert await take_over(clients) == {"key": b"landed"}

    monkeypatch.setattr(AIOKafkaClient, "send", lossy)
    asyncio.run(story())


def test_a_control_batch_that_compaction_has_emptied_can_be_read(clients, monkeypatch):
    empty_batches = []

    def counting(self, batch):
        records = list(batch)
        empty_batches.extend([] if records else [batch])
        return patches._contains_abort_marker(self, iter(records))

    async def story():
        # The marker that aborts a dead writer's transaction is kept, but emptied.
        async with clients.producer(clients.name("writer")) as dying:
            await dying.begin_transaction()
            await write(clients, dying, put(b"aborted"))
        await take_over(clients)
        async with Transactions.start(clients, "late") as late, asyncio.timeout(60):
            while not empty_batches:
                await late.commit(put(b"latest"))
                assert await read_state(clients, clients.topic_partition("state", 0)) == {
                    "key": b"latest"
                }

    assert PartitionRecords._contains_abort_marker is patches._contains_abort_marker
    monkeypatch.setattr(PartitionRecords, "_contains_abort_marker", counting)
    asyncio.run(story())
