"""Creates topics on brokers that may not all be up yet, and that may have rules of their own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import structlog
from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from klamm.errors import KlammError
from klamm.runtime.kafka.clients import Clients

_MOST_REPLICAS = 3
_OWN_REPLICAS = ("transaction.state.log.replication.factor", "default.replication.factor")
_FINAL_ERRORS = {
    error.errno
    for error in (
        errors.PolicyViolationError,
        errors.InvalidConfigurationError,
        errors.InvalidPartitionsError,
        errors.InvalidTopicError,
    )
}
"""Asking again would get the same answer."""

log = structlog.get_logger()


class WantedTopic(NamedTuple):
    name: str
    partitions: int
    replicas: int
    configs: Mapping[str, str]
    required: Mapping[str, str]
    """Those of the configs without which jobs could be lost."""

    def request(self, configs: Mapping[str, str]) -> NewTopic:
        return NewTopic(self.name, self.partitions, self.replicas, topic_configs=dict(configs))


async def choose_replicas(clients: Clients, admin: Any) -> int:
    """A broker that is down or still starting is not listed, so their number alone may mislead."""
    if clients.settings.replicas:
        return clients.settings.replicas
    brokers = (await admin.describe_cluster())["brokers"]
    if len(brokers) >= _MOST_REPLICAS:
        return _MOST_REPLICAS
    usual = await _usual_replicas(admin, brokers[0]["node_id"]) if brokers else _MOST_REPLICAS
    if usual is not None and len(brokers) < usual:
        raise errors.KafkaError(
            f"only {len(brokers)} of the brokers are up, and they are set up for {usual} replicas. "
            f"Klamm creates its topics once {usual} are up, or KLAMM_REPLICAS is set"
        )
    if usual is None or len(brokers) < len(clients.servers):
        log.warning(
            "creating topics with only as many replicas as there are brokers up; "
            "set KLAMM_REPLICAS before the first start to choose",
            replicas=len(brokers),
        )
    return len(brokers)


async def create_topics(admin: Any, topics: list[WantedTopic]) -> None:
    by_name = {topic.name: topic for topic in topics}
    # Errors come back for each topic, and nothing is raised.
    response = await admin.create_topics([topic.request(topic.configs) for topic in topics])
    for name, code, message in response.topic_errors:
        if code in _FINAL_ERRORS:
            raise KlammError(await _why_refused(admin, by_name[name], message))
        if code != errors.TopicAlreadyExistsError.errno:
            raise_for(code, f"{name}: {message}")


def raise_for(code: int, about: str) -> None:
    if code:
        raise errors.for_code(code)(about)


async def _usual_replicas(admin: Any, broker: int) -> int | None:
    """What the broker's settings ask for, up to the most that Klamm uses. None if it does not say,
    as when Klamm may not read them."""
    resource = ConfigResource(ConfigResourceType.BROKER, str(broker), dict.fromkeys(_OWN_REPLICAS))
    counts = [
        int(value)
        for response in await admin.describe_configs([resource])
        for *_, entries in response.resources
        for name, value, *_ in entries
        if name in _OWN_REPLICAS and value
    ]
    return min(max(counts), _MOST_REPLICAS) if counts else None


async def _why_refused(admin: Any, topic: WantedTopic, message: str | None) -> str:
    """A policy's own message need not name the setting, so each is tried alone."""

    async def is_refused(configs: Mapping[str, str]) -> bool:
        response = await admin.create_topics([topic.request(configs)], validate_only=True)
        return any(code in _FINAL_ERRORS for _, code, _ in response.topic_errors)

    refused = {}
    if not await is_refused({}):
        refused = {
            key: value for key, value in topic.configs.items() if await is_refused({key: value})
        }
    if refused:
        what = _listed(refused)
    else:
        what = (
            f"KLAMM_PARTITIONS={topic.partitions}, KLAMM_REPLICAS={topic.replicas} "
            f"and {_listed(topic.configs)}"
        )
    if needed := {key: value for key, value in refused.items() if key in topic.required}:
        advice = f"Klamm could lose jobs without {_listed(needed)}, so the broker must allow it"
    else:
        needs = f", with {_listed(topic.required)}" if topic.required else ""
        advice = f"Have the broker allow it, or create the topic yourself{needs}"
    return f"the broker refuses the topic {topic.name} with {what}: {message}\n{advice}"


def _listed(configs: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in configs.items())
