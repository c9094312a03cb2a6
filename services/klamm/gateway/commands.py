"""Publishes commands, and picks their results out of `events`."""

import asyncio
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from klamm.errors import BadInputError, KlammError
from klamm.runtime.kafka.clients import BROKER_ERRORS, DEADLINE_S, Clients, cause_of
from klamm.runtime.kafka.read_progress import ReadProgress
from klamm.runtime.kafka.reading import follow, offset_ranges
from klamm.runtime.kafka.writing import write
from klamm.runtime.partition import Writes
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.commands import Apply, Command, ControlNode, DeleteDefinition, key_of
from klamm_schemas.limits import MAX_COMMAND_BYTES
from klamm_schemas.result import Result
from klamm_schemas.topics import COMMANDS, EVENTS, partition_of

_ANSWER_TIMEOUT_S = 30
_IDLE_PAUSE_S = 0.25
_CONNECTION_TIMEOUT_S = 3
"""A gateway that was itself paused looks disconnected until its next fetch returns."""
_CONNECTION_POLL_S = 0.05


class CommandSender:
    def __init__(self, clients: Clients, partitions: int) -> None:
        self._clients = clients
        self._partitions = partitions
        self._request_prefix = secrets.token_hex(6)
        """Starts each of this gateway's request ids, so that others' events need no parsing."""
        self._sent = 0
        self._waiting: dict[str, asyncio.Future[Result]] = {}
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

    async def send(self, commands: Sequence[Command]) -> list[Result]:
        """Returns only once Kafka has every command."""
        writes: Writes = defaultdict(list)
        unanswered = []
        for command in commands:
            self._sent += 1
            request_id, key = f"{self._request_prefix}-{self._sent}", key_of(command)
            is_definition = isinstance(command, Apply | DeleteDefinition)
            partition = 0 if is_definition else partition_of(key, self._partitions)
            writes[COMMANDS.name, partition].append((key.encode(), _encode(command, request_id)))
            is_job = not is_definition and not isinstance(command, ControlNode)
            job_id = key if is_job else None
            name = key if is_definition else None
            unanswered.append(
                Result(type="pending", request_id=request_id, job_id=job_id, name=name)
            )

        loop = asyncio.get_running_loop()
        answers = {str(result.request_id): loop.create_future() for result in unanswered}
        self._waiting |= answers
        self._command_sent.set()
        try:
            await self._publish(writes)
            if answers:
                await asyncio.wait(answers.values(), timeout=_ANSWER_TIMEOUT_S)
        finally:
            for request_id in answers:
                del self._waiting[request_id]
        results = []
        for answer, pending, command in zip(answers.values(), unanswered, commands, strict=True):
            result = answer.result() if answer.done() else pending
            results.append(replace(result, request_id=command.request_id))
        return results

    async def _publish(self, writes: Writes) -> None:
        refused_at = time.monotonic() + _CONNECTION_TIMEOUT_S
        while not self.is_connected:
            if time.monotonic() > refused_at:
                raise KlammError("the gateway cannot reach Kafka; nothing was sent")
            await asyncio.sleep(_CONNECTION_POLL_S)
        try:
            await write(self._clients, self._producer, writes)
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
                    self._waiting[str(result.request_id)].set_result(result)


def _encode(command: Command, request_id: str) -> bytes:
    data = command.model_dump(mode="json", exclude_unset=True) | {"request_id": request_id}
    value = json.dumps({"version": 1} | data, ensure_ascii=False, separators=(",", ":")).encode()
    if len(value) > MAX_COMMAND_BYTES:
        raise BadInputError(
            f"{key_of(command)} is too large: {len(value)} bytes, and the limit is "
            f"{MAX_COMMAND_BYTES}; nothing was sent"
        )
    return value
