"""Reads from Redis which queues are private."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from klamm.model.definitions import definition_key
from klamm.view.keys import Keys
from klamm_schemas.codec import decode
from klamm_schemas.topics import CATALOG

_PREFIX = definition_key("queue", "")
_FIELDS_AT_ONCE = 2000


class _Queue(Struct):
    """All that is needed here, so that a thousand definitions are read quickly."""

    name: str
    private: bool = False


class _Record(Struct):
    definition: _Queue


class PrivateQueueReader:
    def __init__(self, redis: Any, partitions: Sequence[Keys]) -> None:
        self._redis = redis
        self._partitions = partitions
        self._found: dict[Keys, tuple[object, list[str]]] = {}
        """Each with where the partition's catalog stood before it was read."""

    async def names(self) -> frozenset[str]:
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._partitions:
            pipeline.hmget(keys.cursor, "owner", CATALOG.name)
        names: list[str] = []
        for keys, position in zip(self._partitions, await pipeline.execute(), strict=True):
            read_at, found = self._found.get(keys, (None, []))
            if read_at != position:
                found = await self._scan(keys)
                self._found[keys] = position, found
            names += found
        return frozenset(names)

    async def _scan(self, keys: Keys) -> list[str]:
        fields = self._redis.hscan_iter(keys.catalog, f"{_PREFIX}*", _FIELDS_AT_ONCE)
        queues = [decode(_Record, value).definition async for _, value in fields]
        return [queue.name for queue in queues if queue.private]
