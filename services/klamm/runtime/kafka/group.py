"""Shares a service's partitions among its instances, through an ordinary consumer group.

The group only decides who should work on what, and shows lag to Kafka's tools. Safety does not
rest on it: a partition's new owner fences the old one. So a partition that stays with its
instance works straight through a rebalance, and keeps its memory.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import structlog
from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import IllegalStateError, KafkaError

from klamm.runtime.kafka.clients import BROKER_ERRORS, DEADLINE_S, Clients
from klamm.runtime.kafka.retrying import keep_trying
from klamm.service.health import Health
from klamm.service.tasks import end_tasks
from klamm_schemas.topics import Topic

_SESSION_TIMEOUT_MS = 6000
_HEARTBEAT_MS = 1000
_COMMIT_EVERY_S = 2

log = structlog.get_logger()


class Worker(Protocol):
    """Serves one partition."""

    positions: dict[str, int]
    """The offsets up to which its work is saved, by topic."""

    def why_not_ready(self) -> str | None: ...

    async def serve(self) -> None:
        """Runs until it is cancelled. After one of `errors` it is called again."""


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        clients: Clients,
        name: str,
        topics: Sequence[Topic],
        make_worker: Callable[[int], Worker],
        errors: tuple[type[Exception], ...] = BROKER_ERRORS,
        notes: Callable[[], Mapping[int, str]] = dict,
    ) -> None:
        """`notes` gives the metadata to commit with the offsets, by partition."""
        self._clients = clients
        self._name = name
        self._topics = topics
        self._make_worker = make_worker
        self._errors = errors
        self._notes = notes
        self._workers: dict[int, Worker] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._member: Any = None
        self._assigned: set[int] | None = None
        self._committed: dict[TopicPartition, tuple[int, str]] = {}
        self._wake = asyncio.Event()

    async def run(self, health: Health) -> None:
        health.why_not_ready = self._why_not_ready
        await keep_trying("stay in the consumer group", self._stay_in_group)

    def positions(self) -> dict[TopicPartition, int]:
        return {
            self._clients.topic_partition(topic, number): offset
            for number, worker in self._workers.items()
            for topic, offset in worker.positions.items()
        }

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        pass

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._member.pause(*assigned)
        self._assigned = {tp.partition for tp in assigned}
        self._wake.set()

    async def _stay_in_group(self) -> None:
        clients, instance = self._clients, self._clients.settings.instance
        async with clients.consumer(
            group_id=clients.name(self._name),
            # An instance with a name gets its partitions back at once after a crash.
            group_instance_id=instance,
            # Range gives an instance the same partitions of every topic.
            partition_assignment_strategy=(RangePartitionAssignor,),
            session_timeout_ms=_SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=_HEARTBEAT_MS,
            max_poll_interval_ms=2**31 - 1,
            auto_offset_reset="earliest",
        ) as self._member:
            self._member.subscribe([clients.name(t.name) for t in self._topics], listener=self)
            try:
                while True:
                    await self._follow_assignment()
                    with suppress(TimeoutError):
                        # All is paused, so this only raises what the membership has run into.
                        await asyncio.wait_for(self._member.getmany(), 0.1)
                    await self._commit_positions()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), _COMMIT_EVERY_S)
                    self._wake.clear()
            finally:
                # Before leaving, so that the next owner finds no transaction open.
                self._assigned = None
                await self._stop_workers(set(self._tasks))

    async def _follow_assignment(self) -> None:
        for task in self._tasks.values():
            if task.done():
                task.result()
        assigned = self._assigned or set()
        if assigned == self._tasks.keys():
            return
        log.info("partitions assigned", partitions=sorted(assigned))
        await self._stop_workers(self._tasks.keys() - assigned)
        for number in assigned - self._tasks.keys():
            self._workers[number] = self._make_worker(number)
            self._tasks[number] = asyncio.create_task(self._run_worker(number))
            self._tasks[number].add_done_callback(lambda _: self._wake.set())

    async def _run_worker(self, number: int) -> None:
        structlog.contextvars.bind_contextvars(partition=number)
        worker, is_first = self._workers[number], True

        async def attempt() -> None:
            nonlocal is_first
            if not is_first:
                await self._confirm_ownership(number)
            is_first = False
            await worker.serve()

        await keep_trying("serve the partition", attempt, self._errors)

    async def _confirm_ownership(self, number: int) -> None:
        """A fenced owner that simply started again would fence its successor, and so on for ever.

        The broker takes a commit only from a member of the current generation.
        """
        tp = self._clients.topic_partition(self._topics[0].name, number)
        try:
            async with asyncio.timeout(DEADLINE_S):
                await self._member.commit({tp: await self._member.committed(tp) or 0})
        except IllegalStateError as error:
            raise KafkaError("the partition has moved to another instance") from error

    async def _stop_workers(self, numbers: set[int]) -> None:
        tasks = [self._tasks.pop(number) for number in numbers]
        for number in numbers:
            del self._workers[number]
        await end_tasks(tasks)

    async def _commit_positions(self) -> None:
        """Commits offsets for lag tools and autoscalers. No service resumes from them."""
        notes = self._notes()
        positions = {tp: (at, notes.get(tp.partition, "")) for tp, at in self.positions().items()}
        if positions and positions != self._committed:
            with suppress(*BROKER_ERRORS):
                await asyncio.wait_for(self._member.commit(positions), _COMMIT_EVERY_S)
                self._committed = positions

    def _why_not_ready(self) -> str | None:
        if self._assigned is None or self._assigned != self._workers.keys():
            return "joining the consumer group"
        reasons = ((number, worker.why_not_ready()) for number, worker in self._workers.items())
        return "; ".join(f"partition {n}: {why}" for n, why in reasons if why) or None
