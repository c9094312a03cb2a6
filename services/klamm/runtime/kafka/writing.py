"""Writing records in batches, through a producer."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka.errors import IllegalOperation, KafkaError

from klamm.runtime.core import Headers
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
