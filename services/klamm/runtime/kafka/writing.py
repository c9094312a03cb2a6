"""Writing records in batches, with or without a transaction."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka.errors import IllegalOperation, KafkaError

from klamm.runtime.core import Headers
from klamm.runtime.kafka import patches
from klamm.runtime.kafka.clients import DEADLINE_S, Clients
from klamm.runtime.partition import Writes


async def write(clients: Clients, producer: Any, writes: Writes, headers: Headers = ()) -> None:
    """Returns once the broker has every record. Each of them gets the headers.

    Batches cost a tenth of what `send` does.
    """
    acknowledgements = []
    try:
        async with asyncio.timeout(DEADLINE_S):
            for (topic, partition), records in writes.items():
                name = clients.name(topic)
                # Nothing else tells the producer where the topic's leaders are.
                await producer.partitions_for(name)
                for batch in _batches(producer, records, list(headers)):
                    sent = await producer.send_batch(batch, name, partition=partition)
                    acknowledgements.append(sent)
            await asyncio.gather(*acknowledgements)
    finally:
        for sent in acknowledgements:
            sent.cancel()


def _batches(
    producer: Any, records: list[tuple[bytes, bytes | None]], headers: Headers
) -> list[Any]:
    batches = [producer.create_batch()]
    for key, value in records:
        if batches[-1].append(key=key, value=value, timestamp=None, headers=headers) is None:
            batches.append(producer.create_batch())
            batches[-1].append(key=key, value=value, timestamp=None, headers=headers)
    return batches


@contextmanager
def producer_failures() -> Iterator[None]:
    """aiokafka raises no `KafkaError` once its sender has died, as when it is fenced between two
    sends of one transaction."""
    try:
        yield
    except (AssertionError, IllegalOperation) as error:
        raise KafkaError("the producer is in a failed state") from error


class Transactions:
    """The one writer of a partition. Starting it fences every earlier one.

    After any error the last commit may or may not have landed: drop this and restore.
    """

    def __init__(self, clients: Clients, producer: Any) -> None:
        self._clients = clients
        self._producer = producer
        self._commit_is_unanswered = False
        patches.on_unanswered_commit(producer, self._on_unanswered_commit)

    @classmethod
    @asynccontextmanager
    async def start(cls, clients: Clients, name: str) -> AsyncIterator["Transactions"]:
        async with clients.producer(transactional_id=clients.name(name)) as producer:
            yield cls(clients, producer)

    async def commit(self, writes: Writes) -> None:
        with producer_failures():
            async with asyncio.timeout(DEADLINE_S):
                await self._producer.begin_transaction()
                # A commit succeeds even if a send in it failed, so the sends are awaited first.
                await write(self._clients, self._producer, writes)
                await self._producer.commit_transaction()
        if self._commit_is_unanswered:
            # If it turned up later it would commit half of another transaction (KAFKA-17754).
            # A new producer has a new epoch, which makes the broker refuse it.
            raise KafkaError("a commit request got no answer, and may still arrive")

    def _on_unanswered_commit(self) -> None:
        self._commit_is_unanswered = True
