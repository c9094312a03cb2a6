"""The gateway's connections to Kafka and to the view, which the routes share."""

import asyncio
import copy
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Self, cast

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from klamm.auth.keyring import Token
from klamm.gateway.commands import CommandSender
from klamm.gateway.logs import LogReader
from klamm.gateway.monitor import Monitor
from klamm.gateway.privacy import PrivateQueues, result_for
from klamm.gateway.rounds import rounds_of
from klamm.gateway.stream import EventStreams
from klamm.gateway.strict_queues import StrictQueues
from klamm.runtime.kafka.clients import Clients
from klamm.view.catalog import Catalog
from klamm.view.condition import NotReadyError
from klamm.view.store import Store
from klamm_schemas.commands import Command, ControlJob
from klamm_schemas.explanation import Explanation
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.private.records import EXPLANATION_KEY, Layout
from klamm_schemas.queue import FORMS, Kind
from klamm_schemas.result import Result
from klamm_schemas.status import NodeStatus
from klamm_schemas.topics import partition_of

_VIEW_TIMEOUT_S = 3
_EXPLANATION_TIMEOUT_S = 8
_VIEW_POLL_S = 0.01

log = structlog.get_logger()


class Backend:
    def __init__(self, clients: Clients, redis: Redis, layout: Layout) -> None:
        self.clients = clients
        self.layout = layout
        self.events = EventStreams(clients, layout)
        self.store = Store(redis, layout)
        self.sender = CommandSender(clients, layout.partitions)
        self.logs = LogReader(clients, layout.partitions, self.store)
        self.private_queues = PrivateQueues(self.store)
        self.monitor = Monitor(clients, redis, layout, self.store, self.private_queues)
        self._strict_queues = StrictQueues(self.store)

    async def for_caller(self, token: Token) -> Self:
        """Every route gets this one, whose view hides what the token may not see."""
        hidden = await self.private_queues.hidden_from(token)
        if not hidden:
            return self
        backend = copy.copy(self)
        backend.store = self.store.hiding(hidden)
        return backend

    async def execute(
        self, commands: Sequence[Command], token: str, headers: Mapping[str, str | None]
    ) -> list[Result]:
        """Sends commands, then waits briefly for the view, so a caller can read what it wrote."""
        lines = await self._strict_queues.lines_of(commands)
        rounds = rounds_of(commands, lines, self.layout.partitions)
        results = await self.sender.send(commands, headers, rounds)
        for result in results:
            log.info(
                result.type, job_id=result.job_id, uid=result.uid, queue=result.queue, token=token
            )
        results = [result_for(result, self.store.hidden) for result in results]
        # The view of a partition moves in order, so its last result stands for the others.
        last = {
            partition_of(r.job_id, self.layout.partitions): r for r in results if r.job_id and r.uid
        }
        schedules = {r.name: r for r in results if r.name and r.type.startswith("schedule_")}
        started = [job_id for result in results for job_id in result.job_ids]
        others = {(r.type, r.name, r.node): r for r in results if _is_in_catalog(r)}
        with suppress(TimeoutError, RedisError, NotReadyError):
            async with asyncio.timeout(_VIEW_TIMEOUT_S) as deadline:
                for result in last.values():
                    while not await self._shows_job(result):
                        await _pause(deadline)
                for job_id in started:
                    while await self.store.record(job_id) is None:
                        await _pause(deadline)
                while schedules and not await self._shows_schedules(schedules):
                    await _pause(deadline)
                while others and not _shows(await self.store.catalog(), others.values()):
                    await _pause(deadline)
        return results

    async def explain_quietly(self, job: JobRecord) -> Explanation | None:
        """It leaves no event, so it may be asked often. None says that no answer has come."""
        key = EXPLANATION_KEY + secrets.token_hex(8)
        await self.sender.post(ControlJob(type="explain", id=job.job_id, uid=job.uid), key)
        with suppress(TimeoutError):
            async with asyncio.timeout(_EXPLANATION_TIMEOUT_S) as deadline:
                while (found := await self.store.explanation(key)) is None:
                    await _pause(deadline)
                return found
        return None

    async def _shows_job(self, result: Result) -> bool:
        if result.type == "deleted":
            current = await self.store.record(result.job_id or "")
            return current is None or current.uid != result.uid
        record = await self.store.record(result.job_id or "", result.uid)
        return record is not None and record.seq >= result.seq

    async def _shows_schedules(self, results: Mapping[str, Result]) -> bool:
        found = await (await self.store.schedules()).named(list(results))
        revisions = {name: found[name].revision if name in found else 0 for name in results}
        return all(_is_shown(result, revisions[name]) for name, result in results.items())


def _is_in_catalog(result: Result) -> bool:
    return bool(result.node or (result.name and result.type.rpartition("_")[0] in FORMS))


def _is_shown(result: Result, revision: int) -> bool:
    return not revision if result.type.endswith("_deleted") else revision >= result.revision


async def _pause(deadline: asyncio.Timeout) -> None:
    # Under Python 3.11 the Redis client can swallow the cancellation that ends a timeout.
    if deadline.expired():
        raise TimeoutError
    await asyncio.sleep(_VIEW_POLL_S)


def _shows(catalog: Catalog, results: Collection[Result]) -> bool:
    revisions = catalog.definitions().revisions
    nodes = catalog.nodes() if any(result.node for result in results) else []

    def shows(result: Result) -> bool:
        kind, _, _ = result.type.rpartition("_")
        if result.node:
            named = (n for n in nodes if (n.pool, n.name) == (result.pool, result.node))
            return all(_shows_node(node, result) for node in named)
        return _is_shown(result, revisions.get((cast(Kind, kind), result.name or ""), 0))

    return all(map(shows, results))


def _shows_node(node: NodeStatus, result: Result) -> bool:
    if result.type == "node_uncordoned":
        return node.state != "cordoned" and node.drain_at is None
    return node.drain_at == result.drain_at if result.drain_at else node.state != "ready"
