"""Decides before each read whether the view may be shown, and notes how far behind it is."""

from collections.abc import Sequence
from typing import Any

from klamm.view.cursor import Cursor
from klamm.view.keys import Keys
from klamm.view.server import COUNT_EVICTIONS, Evicted, describe_server, has_evicted

LATE_AFTER_S = 5
"""An idle projector confirms the view every two seconds."""

_READ_CURSORS = f"""{COUNT_EVICTIONS}
local time = redis.call('TIME')
local found = {{time[1] * 1000 + math.floor(time[2] / 1000), count_evictions()}}
for _, cursor in ipairs(KEYS) do found[#found + 1] = redis.call('HGETALL', cursor) end
return found
"""


class NotReadyError(Exception):
    """The view is not whole, so what is missing from it may well exist."""


class EvictedError(NotReadyError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Redis has evicted keys, so {what} may be incomplete; raise its maxmemory, and the "
            "projector rebuilds the view from Kafka"
        )


class Condition:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._read_cursors = redis.register_script(_READ_CURSORS)
        self._lags_ms: dict[Keys, int] = {}
        self._shown_until_ms: dict[Keys, int] = {}

    @property
    def lag_s(self) -> float:
        """Of the partition that was furthest behind when it was last checked."""
        return max(self._lags_ms.values(), default=0) / 1000

    async def check(self, partitions: Sequence[Keys]) -> Evicted:
        """Raises unless their jobs and definitions are whole. Returns what else may be missing."""
        # Taken first, since a check that begins later may end sooner.
        shown = [self._shown_until_ms.get(keys, 0) for keys in partitions]
        now_ms, evictions, *hashes = await self._read_cursors([keys.cursor for keys in partitions])
        cursors = [Cursor.of(dict(zip(flat[::2], flat[1::2], strict=True))) for flat in hashes]

        evicted = max(cursor.evicted for cursor in cursors)
        if any(c.evictions is not None and has_evicted(c.evictions, evictions) for c in cursors):
            evicted = max(evicted, (await describe_server(self._redis)).evicts)
        if evicted is Evicted.ANY:
            raise EvictedError("the view")

        for keys, cursor, shown_until_ms in zip(partitions, cursors, shown, strict=True):
            if not cursor.ready:
                self._lags_ms.pop(keys, None)
                raise NotReadyError("the view is being rebuilt; is the projector running?")
            self._lags_ms[keys] = cursor.lag_ms(now_ms)
            # If what was shown lies in the future, it is the clock that has gone back.
            if 0 < cursor.current_at_ms < shown_until_ms <= now_ms:
                raise NotReadyError(
                    "Redis has lost its latest writes, which are being made again; "
                    "is the projector running?"
                )
            self._shown_until_ms[keys] = cursor.current_at_ms
        return evicted
