"""Writes one partition of the view, and only if Redis still has every earlier write.

A Redis that restarts from a snapshot, or a replica that takes over, has an older cursor of the
same owner. So each write names the count of writes that it expects there.
"""

import secrets
from collections.abc import AsyncIterator, Mapping
from typing import Any

from msgspec import msgpack
from redis.exceptions import RedisError

from klamm.projector import changes
from klamm.projector.changes import Change
from klamm.service.wall_clock import now_ms
from klamm.view.cursor import Cursor
from klamm.view.keys import Keys

_KEYS_AT_ONCE = 1000


async def batches_of_keys(redis: Any, prefix: str) -> AsyncIterator[list[str]]:
    position = None
    while position != 0:
        position, names = await redis.scan(position or 0, prefix + "*", _KEYS_AT_ONCE)
        if names:
            yield [name.decode() for name in names]


class Writer:
    def __init__(self, redis: Any, keys: Keys) -> None:
        self._redis = redis
        self._keys = keys
        self._apply = redis.register_script(changes.APPLY)
        self._owner = ""
        self._writes = 0
        self.evictions = 0
        """How many keys Redis had evicted at the last write."""

    async def take_over(self) -> dict[bytes, bytes]:
        """Fences the previous projector, and returns the fields of the cursor that it left."""
        self._owner, self._writes = secrets.token_hex(8), 0
        transaction = self._redis.pipeline()
        transaction.hgetall(self._keys.cursor)
        transaction.hset(self._keys.cursor, mapping={"owner": self._owner, "writes": 0})
        saved: dict[bytes, bytes] = (await transaction.execute())[0]
        return saved

    async def clear(self) -> None:
        """The cursor goes first, so that a successor begins again if this is cut short."""
        cursor = self._keys.cursor
        fence = ("HSET", cursor, "owner", self._owner, "writes", str(self._writes + 1))
        await self._change([("DEL", cursor), fence])
        async for names in batches_of_keys(self._redis, self._keys.prefix):
            await self._change([("UNLINK", name) for name in names if name != cursor])

    async def recount_if_needed(self, saved: Cursor) -> None:
        """The previous projector may not have kept counts and links, or not have had all."""
        if saved.counted_by == saved.owner:
            return
        keys = self._keys
        await self._change([("UNLINK", keys.counts, keys.counted, keys.links)])
        for first in range(0, await self._redis.zcard(keys.arrivals), _KEYS_AT_ONCE):
            uids = await self._redis.zrange(keys.arrivals, first, first + _KEYS_AT_ONCE - 1)
            pipeline = self._redis.pipeline(transaction=False)
            for uid in uids:
                pipeline.hmget(keys.job(uid.decode()), "job", "plan")
            batch: list[Change] = []
            for record, plan in await pipeline.execute():
                batch += changes.of_stored_job(keys, record, plan) if record and plan else []
            await self._change(batch)

    async def save(self, batch: list[Change], cursor: Mapping[str, int]) -> None:
        whole = {**cursor, "saved_at_ms": now_ms(), "counted_by": self._owner}
        fields = (str(item) for pair in whole.items() for item in pair)
        await self._change([*batch, ("HSET", self._keys.cursor, *fields)])

    async def _change(self, batch: list[Change]) -> None:
        keys = self._keys
        names = [keys.cursor, keys.ids, keys.arrivals, keys.counts, keys.counted, keys.links]
        evictions = await self._apply(names, [self._owner, self._writes, msgpack.encode(batch)])
        if evictions < 0:
            raise RedisError("Redis has lost writes, or another projector has taken the view over")
        self._writes += 1
        self.evictions = evictions
