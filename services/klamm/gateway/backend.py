"""What the routes work with."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from klamm.gateway.commands import Commander
from klamm.gateway.logs import LogReader
from klamm.runtime.kafka.clients import Clients
from klamm.view.store import NotReadyError, Store
from klamm_schemas.commands import Command
from klamm_schemas.private.records import Layout
from klamm_schemas.status import Result
from klamm_schemas.topics import partition_of

_VIEW_PATIENCE_S = 3
_VIEW_POLL_S = 0.01

log = structlog.get_logger()


class Backend:
    def __init__(self, clients: Clients, redis: Redis, layout: Layout) -> None:
        self._partitions = layout.partitions
        self.store = Store(redis, layout)
        self.commander = Commander(clients, layout.partitions)
        self.logs = LogReader(clients, layout.partitions, self.store)

    async def carry_out(self, commands: Sequence[Command]) -> list[Result]:
        """Also gives the view a moment to catch up, so that a caller can read what it wrote."""
        results = await self.commander.send(commands)
        for result in results:
            log.info(result.type, job_id=result.job_id, uid=result.uid, queue=result.queue)
        # The view of a partition moves in order, so its last result stands for the others.
        last = {partition_of(r.job_id, self._partitions): r for r in results if r.job_id and r.uid}
        others = [result for result in results if result.revision or result.node]
        with suppress(TimeoutError, RedisError, NotReadyError):
            async with asyncio.timeout(_VIEW_PATIENCE_S):
                for result in (*last.values(), *others):
                    while not await self._shows(result):
                        await asyncio.sleep(_VIEW_POLL_S)
        return results

    async def _shows(self, result: Result) -> bool:
        if result.node:
            stale = "cordoned" if result.type == "node_uncordoned" else "ready"
            nodes = (node for node in await self.store.nodes() if node.pool == result.pool)
            return all(node.state != stale for node in nodes if node.name == result.node)
        if result.job_id is None:
            revisions = {q.queue.name: q.revision for q in await self.store.queues()}
            return revisions.get(result.queue or "", 0) >= result.revision
        if result.type == "deleted":
            current = await self.store.record(result.job_id)
            return current is None or current.uid != result.uid
        record = await self.store.record(result.job_id, result.uid)
        return record is not None and record.seq >= result.seq
