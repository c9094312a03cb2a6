"""Publishes commands, and picks their results out of `events`."""

import asyncio
import json
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct

from klamm.errors import BadInputError, KlammError
from klamm.runtime.core import Headers
from klamm.runtime.kafka.clients import BROKER_ERRORS, DEADLINE_S, Clients, cause_of
from klamm.runtime.kafka.read_progress import ReadProgress
from klamm.runtime.kafka.reading import follow, offset_ranges
from klamm.runtime.kafka.writing import write
from klamm.runtime.partition import Writes
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.commands import (
    Apply,
    Command,
    ControlNode,
    DeleteDefinition,
    ScheduleCommand,
    SubmitJob,
    key_of,
)
from klamm_schemas.headers import AFTER
from klamm_schemas.limits import MAX_COMMAND_BYTES
from klamm_schemas.result import Result
from klamm_schemas.topics import COMMANDS, EVENTS, partition_of

_ANSWER_TIMEOUT_S = 30
_IDLE_PAUSE_S = 0.25
_CONNECTION_TIMEOUT_S = 3
"""A gateway that was itself paused looks disconnected until its next fetch returns."""
_CONNECTION_POLL_S = 0.05
_OUT_OF_TURN = "it was sent without waiting for the jobs before it, and may pass them"


class _Answer(NamedTuple):
    result: Result
    event: bytes


class _Arrival(Struct):
    arrival: int = 0


@dataclass(slots=True, kw_only=True)
class _Outgoing:
    request_id: str
    partition: int
    key: bytes
    value: bytes
    pending: Result
    answer: asyncio.Future[_Answer]

    @property
    def result(self) -> Result:
        return self.answer.result().result if self.answer.done() else self.pending


class CommandSender:
    def __init__(self, clients: Clients, partitions: int) -> None:
        self._clients = clients
        self._partitions = partitions
        self._request_prefix = secrets.token_hex(6)
        """Starts each of this gateway's request ids, so that others' events need no parsing."""
        self._sent = 0
        self._waiting: dict[str, asyncio.Future[_Answer]] = {}
        self._producer: Any = None
        self._progress: ReadProgress | None = None
        self._connection_failed = asyncio.Event()
        self._command_sent = asyncio.Event()
        self._positions: dict[Any, int] = {}

    @property
    def is_connected(self) -> bool:
        return self._progress is not None and not self._progress.is_stalled

    async def connect(self) -> None:
        """Holds the connections until one of them fails."""
        if not self._positions:
            topic_partitions = [
                self._clients.topic_partition(EVENTS.name, n) for n in range(self._partitions)
            ]
            found = await offset_ranges(self._clients, topic_partitions)
            self._positions = {tp: offsets.end for tp, offsets in found.items()}
        async with (
            self._clients.consumer(auto_offset_reset="latest") as consumer,
            self._clients.producer() as producer,
        ):
            follow(consumer, self._positions)
            self._connection_failed.clear()
            self._producer = producer
            progress = self._progress = ReadProgress(consumer, next(iter(self._positions)))
            try:
                while not self._connection_failed.is_set():
                    most = None if self._waiting else 1
                    fetched = await consumer.getmany(timeout_ms=1000, max_records=most)
                    for tp, records in fetched.items():
                        self._positions[tp] = records[-1].offset + 1
                        self._take_results(records)
                    progress.clock(0)
                    if fetched and not self._waiting:
                        await self._skip_ahead(consumer)
            finally:
                self._progress = None
        raise TimeoutError

    async def _skip_ahead(self, consumer: Any) -> None:
        """No result that anyone will wait for has been written yet, so the events go unread."""
        for tp, position in self._positions.items():
            if (end := consumer.highwater(tp) or 0) > position:
                self._positions[tp] = end
                consumer.seek(tp, end)
        self._command_sent.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._command_sent.wait(), _IDLE_PAUSE_S)

    async def send(
        self,
        commands: Sequence[Command],
        given: Mapping[str, str | None] | None = None,
        rounds: Sequence[Sequence[int]] = (),
    ) -> list[Result]:
        """Returns only once Kafka has every command. Each gets the headers that are `given`.

        Each of the `rounds` lists positions of commands, and is sent once the one before it has
        been answered. By default all go at once.
        """
        outgoing = [self._outgoing(command) for command in commands]
        left = deque([outgoing[position] for position in positions] for positions in rounds)
        headers = {name: value.encode() for name, value in (given or {}).items() if value}
        current = left.popleft() if left else outgoing
        await self._exchange(current, headers)
        after = 0
        while left:
            if all(command.answer.done() for command in current):
                after = max(after, *(_arrival_of(command.answer.result()) for command in current))
                current = left.popleft()
                await self._go_on(current, headers | {AFTER: b"%d" % after}, _ANSWER_TIMEOUT_S)
            else:
                # A service is down. The caller is promised that Kafka has the whole list.
                rest = list(chain.from_iterable(left))
                left.clear()
                for command in rest:
                    command.pending = replace(command.pending, message=_OUT_OF_TURN)
                await self._go_on(rest, headers, 0)
        return [
            replace(sent.result, request_id=command.request_id)
            for sent, command in zip(outgoing, commands, strict=True)
        ]

    async def post(self, command: Command, request_id: str) -> None:
        """Sends a command for a job, and waits for no event."""
        key = key_of(command)
        record = key.encode(), _encode(command, request_id)
        await self._publish({(COMMANDS.name, partition_of(key, self._partitions)): [record]}, [])

    def _outgoing(self, command: Command) -> _Outgoing:
        self._sent += 1
        request_id, key = f"{self._request_prefix}-{self._sent}", key_of(command)
        is_definition = isinstance(command, Apply | DeleteDefinition)
        is_named = is_definition or isinstance(command, ScheduleCommand)
        is_job = not is_named and not isinstance(command, ControlNode)
        return _Outgoing(
            request_id=request_id,
            partition=0 if is_definition else partition_of(key, self._partitions),
            key=key.encode(),
            value=_encode(command, request_id),
            pending=Result(
                type="pending", job_id=key if is_job else None, name=key if is_named else None
            ),
            answer=asyncio.get_running_loop().create_future(),
        )

    async def _go_on(
        self, commands: list[_Outgoing], headers: dict[str, bytes], timeout_s: float
    ) -> None:
        try:
            await self._exchange(commands, headers, timeout_s)
        except KlammError:
            raise KlammError(
                "the gateway lost Kafka after it had sent a part of the list; "
                "submits with the same ids are safe to repeat"
            ) from None

    async def _exchange(
        self,
        commands: list[_Outgoing],
        headers: dict[str, bytes],
        timeout_s: float = _ANSWER_TIMEOUT_S,
    ) -> None:
        writes: Writes = defaultdict(list)
        for command in commands:
            writes[COMMANDS.name, command.partition].append((command.key, command.value))
            self._waiting[command.request_id] = command.answer
        self._command_sent.set()
        try:
            await self._publish(writes, list(headers.items()))
            if commands:
                await asyncio.wait([command.answer for command in commands], timeout=timeout_s)
        finally:
            for command in commands:
                del self._waiting[command.request_id]

    async def _publish(self, writes: Writes, headers: Headers) -> None:
        refused_at = time.monotonic() + _CONNECTION_TIMEOUT_S
        while not self.is_connected:
            if time.monotonic() > refused_at:
                raise KlammError("the gateway cannot reach Kafka; nothing was sent")
            await asyncio.sleep(_CONNECTION_POLL_S)
        try:
            await write(self._clients, self._producer, writes, headers)
        except BROKER_ERRORS as error:
            # A new producer, or the old one would go on trying long after the caller gave up.
            self._connection_failed.set()
            raise KlammError(
                f"Kafka did not confirm the commands within {DEADLINE_S} s ({cause_of(error)}). "
                "They may have arrived; a submit with the same id is safe to repeat"
            ) from None

    def _take_results(self, records: list[Any]) -> None:
        mark = self._request_prefix.encode()
        for record in records:
            if self._waiting and mark in (record.value or b""):
                with suppress(FormatError, KeyError, asyncio.InvalidStateError):
                    result = decode(Result, record.value)
                    self._waiting[str(result.request_id)].set_result(_Answer(result, record.value))


def _arrival_of(answer: _Answer) -> int:
    """0 unless it accepted a job."""
    return decode(_Arrival, answer.event).arrival


def _encode(command: Command, request_id: str) -> bytes:
    data = command.model_dump(mode="json", exclude_unset=True) | {"request_id": request_id}
    value = json.dumps({"version": 1} | data, ensure_ascii=False, separators=(",", ":")).encode()
    limit = command.job.size_limit if isinstance(command, SubmitJob) else MAX_COMMAND_BYTES
    if len(value) > limit:
        raise BadInputError(
            f"{key_of(command)} is too large: {len(value)} bytes, and the limit is "
            f"{limit}; nothing was sent"
        )
    return value
