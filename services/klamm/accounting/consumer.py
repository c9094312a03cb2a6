"""Faust's consumer, without the ways in which it drops a record around a rebalance."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

from faust.transport.drivers.aiokafka import Consumer

_PAUSE_S = 0.05


class RebalanceSafeConsumer(Consumer):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._fetch_lock = asyncio.Lock()
        """A seek waits for the fetch under way. Faust may still drop that fetch's records, so they
        must not be the ones that the seek went back for."""

    async def _getmany(self, active_partitions: Iterable[Any], timeout: float) -> Any:  # noqa: ASYNC109
        async with self._fetch_lock:
            # A copy: Faust empties its own set to pause, and to aiokafka an empty one means all.
            if topic_partitions := set(filter(self._may_deliver, active_partitions)):
                fetched = await super()._getmany(topic_partitions, timeout)
                return {p: records for p, records in fetched.items() if self._may_deliver(p)}
        await asyncio.sleep(_PAUSE_S)
        return {}

    def _may_deliver(self, tp: Any) -> bool:
        """Faust resumes a source before the last step of a recovery, which empties the agent's
        queue, and later commits past what was in it."""
        return self._is_changelog_tp(tp) or not self.app.rebalancing

    async def seek_wait(self, partitions: Mapping[Any, int]) -> None:
        async with self._fetch_lock:
            await super().seek_wait(partitions)

    async def seek_to_committed(self) -> Any:
        """Faust goes back for what it dropped only where an offset has been committed."""
        async with self._fetch_lock:
            committed = await super().seek_to_committed()
        topic_partitions = (tp for tp in self.assignment() if not self._is_changelog_tp(tp))
        if unread := [tp for tp in topic_partitions if not committed.get(tp)]:
            await self.seek_wait(await self.earliest_offsets(*unread))
        return committed
