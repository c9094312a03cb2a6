"""One transactional hop, with no logic: what each step between two services costs at the least."""

import asyncio
import statistics
import time

from aiokafka.admin import NewTopic

from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import follow
from klamm.runtime.kafka.transactions import Transactions
from klamm.runtime.partition import Writes
from klamm.service.settings import ServiceSettings

_ROUNDS = 200


async def hop_ms(kafka: str) -> dict[str, float]:
    """The median from the start of a transaction on two partitions until a reader has it."""
    clients = Clients(ServiceSettings(kafka=kafka, topic_prefix="bench."), "bench")
    async with clients.admin() as admin:
        await admin.create_topics([NewTopic(clients.name("hop"), 2, 1)])
    writes: Writes = {("hop", number): [(b"key", b"x" * 300)] for number in range(2)}
    medians = {}
    async with Transactions.start(clients, "hop") as writer, clients.consumer() as reader:
        follow(reader, {clients.topic_partition("hop", 0): 0})
        for name, pause_s in (("after a pause", 0.02), ("back to back", 0)):
            times = []
            for _ in range(_ROUNDS):
                await asyncio.sleep(pause_s)
                began_at = time.perf_counter()
                await writer.commit(writes)
                await reader.getone()
                times.append(1000 * (time.perf_counter() - began_at))
            medians[name] = statistics.median(times)
    return medians
