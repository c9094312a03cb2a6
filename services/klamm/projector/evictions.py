"""Notes that Redis has evicted keys, and decides when the view is rebuilt for that."""

import time
from typing import Any

import structlog

from klamm.view.cursor import Cursor
from klamm.view.server import Evicted, describe_server, has_evicted

_ROOMY = 0.75
_FIRST_PAUSE_S = 1
_LONGEST_PAUSE_S = 60

log = structlog.get_logger()


class Evictions:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._count = 0
        self._evicted = Evicted.NONE
        self._pause_s = _FIRST_PAUSE_S
        self._look_at = 0.0

    @property
    def fields(self) -> dict[str, int]:
        """For the cursor."""
        return {"evictions": self._count, "evicted": self._evicted.value}

    def resume(self, cursor: Cursor) -> None:
        self._count, self._evicted = cursor.evictions or 0, cursor.evicted

    async def note(self, count: int) -> None:
        if has_evicted(self._count, count) and self._evicted is not Evicted.ANY:
            if not self._evicted:
                log.warning("Redis has evicted keys; raise its maxmemory")
            self._evicted = (await describe_server(self._redis)).evicts
        self._count = count

    async def is_repair_due(self) -> bool:
        """A rebuild holds up every reader, and is in vain while the view does not fit."""
        now = time.monotonic()
        if not self._evicted or now < self._look_at:
            return False
        has_room = (await describe_server(self._redis)).fullness < _ROOMY
        if self._evicted is Evicted.EXPIRING and not has_room:
            # The jobs can still be read, which is better than nothing.
            self._look_at = now + _FIRST_PAUSE_S
            return False
        self._look_at = now + self._pause_s
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
        return True
