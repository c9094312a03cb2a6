"""Creating the topics, and refusing to work on ones that would lose jobs."""

import secrets
from typing import Any

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from klamm.errors import KlammError
from klamm.runtime.kafka.clients import MAX_RECORD_BYTES, Clients
from klamm.runtime.kafka.reading import read_state
from klamm.runtime.kafka.retrying import keep_trying
from klamm.runtime.kafka.topic_creation import (
    WantedTopic,
    choose_replicas,
    create_topics,
    raise_for,
)
from klamm.runtime.kafka.writing import write
from klamm.service.health import Health
from klamm_schemas.codec import decode, encode
from klamm_schemas.durations import to_ms
from klamm_schemas.private.records import Layout
from klamm_schemas.topics import COMMANDS, LAYOUT, TOPICS, Retention, Topic

TOMBSTONES_KEPT_MS = 24 * 3600 * 1000

_OTHER_COUNT = (
    "Another count would part jobs from their state. If the topic holds nothing of value, delete "
    "it; otherwise start a new cluster under another KLAMM_TOPIC_PREFIX."
)
_REQUIRED: dict[Retention, dict[str, str]] = {
    "trimmed": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    "compacted": {"cleanup.policy": "compact"},
    "timed": {},
}


async def join_cluster(clients: Clients, health: Health, *, create: bool = True) -> Layout:
    """Waits for the broker and creates missing topics.

    An executor passes `create=False`, so it needs no permission to create any.
    """

    async def attempt() -> Layout:
        if not create:
            return await _required_layout(clients)
        async with clients.admin() as admin:
            await _create(clients, admin, [LAYOUT], 1)
            layout = await read_layout(clients) or await _propose_layout(clients)
            await _create(clients, admin, [t for t in TOPICS if t != LAYOUT], layout.partitions)
            if faults := await topic_faults(clients, admin, layout):
                raise KlammError("\n".join(f"{fault}. {advice}" for fault, advice in faults))
        return layout

    health.why_not_ready = lambda: f"waiting for Kafka at {clients.settings.kafka}"
    return await keep_trying(f"use Kafka at {clients.settings.kafka}", attempt)


async def find_layout(clients: Clients) -> Layout | None:
    """None if there is no cluster under the prefix."""
    async with clients.admin() as admin:
        exists = clients.name(LAYOUT.name) in await admin.list_topics()
    return await read_layout(clients) if exists else None


async def read_layout(clients: Clients) -> Layout | None:
    """Several services may propose one as a cluster starts. The first record counts."""
    proposals = await read_state(clients, clients.topic_partition(LAYOUT.name, 0))
    return decode(Layout, next(iter(proposals.values()))) if proposals else None


async def topic_faults(clients: Clients, admin: Any, layout: Layout) -> list[tuple[str, str]]:
    """Returns what is wrong with the topics, each fault with advice on how to fix it."""
    topics = {clients.name(topic.name): topic for topic in TOPICS if topic != LAYOUT}
    faults = []
    for described in await admin.describe_topics(list(topics)):
        name, count = described["topic"], len(described["partitions"])
        raise_for(described["error_code"], name)
        if count != layout.partitions:
            fault = f"topic {name} has {count} partitions, but this cluster has {layout.partitions}"
            faults.append((fault, _OTHER_COUNT))
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in topics]
    for response in await admin.describe_configs(resources):
        for error_code, _, _, name, entries in response.resources:
            raise_for(error_code, name)
            actual = {entry[0]: entry[1] for entry in entries}
            faults += [
                (
                    f"topic {name} has {key}={actual.get(key)}, which can lose jobs",
                    f"Run kafka-configs.sh --bootstrap-server {clients.settings.kafka} --alter "
                    f"--topic {name} --add-config {key}={value}",
                )
                for key, value in _REQUIRED[topics[name].retention].items()
                if actual.get(key) != value
            ]
    return faults


async def _required_layout(clients: Clients) -> Layout:
    if layout := await find_layout(clients):
        return layout
    raise KafkaError("no other Klamm service has created the topics yet")


async def _propose_layout(clients: Clients) -> Layout:
    partitions = clients.settings.partitions
    layout = Layout(
        cluster_id=secrets.token_hex(4), partitions=partitions, has_compressed_view=True
    )
    async with clients.producer() as producer:
        record = (layout.cluster_id.encode(), encode(layout))
        await write(clients, producer, {(LAYOUT.name, 0): [record]})
    return await _required_layout(clients)


async def _create(clients: Clients, admin: Any, topics: list[Topic], partitions: int) -> None:
    existing = set(await admin.list_topics())
    missing = [topic for topic in topics if clients.name(topic.name) not in existing]
    if not missing:
        return
    replicas = await choose_replicas(clients, admin)
    wanted = [
        WantedTopic(
            clients.name(topic.name),
            partitions,
            replicas,
            configs=_configs(clients, topic, replicas),
            required=_REQUIRED[topic.retention],
        )
        for topic in missing
    ]
    await create_topics(admin, wanted)


def _configs(clients: Clients, topic: Topic, replicas: int) -> dict[str, str]:
    configs = {
        "min.insync.replicas": str(max(1, replicas - 1)),
        # Only closed segments are compacted or deleted.
        "segment.bytes": str(64 * 1024 * 1024),
        "segment.ms": str(6 * 3600 * 1000),
        **_REQUIRED[topic.retention],
    }
    if topic != COMMANDS:
        configs["max.message.bytes"] = str(MAX_RECORD_BYTES)
        # A broker refuses records from over an hour ahead, as a node with a wrong clock writes.
        configs["message.timestamp.type"] = "LogAppendTime"
    if topic.retention == "compacted":
        configs["delete.retention.ms"] = str(TOMBSTONES_KEPT_MS)
    if topic.retention == "timed":
        configs["retention.ms"] = str(to_ms(clients.settings.retention))
    return configs
