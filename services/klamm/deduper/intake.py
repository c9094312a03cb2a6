"""Reads one record of `commands`, which anyone may have written."""

from dataclasses import dataclass, field
from typing import Any, cast

from pydantic_core import from_json

from klamm.deduper import templates
from klamm.deduper.headers import user_in, with_headers
from klamm.deduper.normalize import order_of, submission_of
from klamm.deduper.skimming import job_id_of, labels_of, short_text
from klamm.runtime.core import Headers
from klamm.runtime.unread import UNREAD
from klamm_schemas.commands import (
    ApplySchedule,
    ControlJob,
    ControlNode,
    ControlSchedule,
    DeleteDefinition,
    ScheduleVerb,
    SubmitJob,
    UpdateJob,
    definition_of,
    kind_of,
    read_command,
)
from klamm_schemas.durations import to_epoch_ms
from klamm_schemas.forms import describe, printable
from klamm_schemas.json_text import read_json
from klamm_schemas.limits import MAX_COMMAND_BYTES, MAX_TABLE_COMMAND_BYTES
from klamm_schemas.private.messages import Define, NodeOrder, Order, ScheduleOrder, Submission

_MOST_READ_BYTES = 4 * MAX_COMMAND_BYTES
"""Of a record that is too large, so much is read to learn whom to tell."""


@dataclass(frozen=True, slots=True)
class BadCommand:
    """With as much as can be told of whose it was, so that its sender gets an answer."""

    cause: str
    job_id: str | None = None
    request_id: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


Reading = Submission | Order | Define | NodeOrder | ScheduleOrder | BadCommand


def read_or_refuse(value: bytes | None, headers: Headers) -> Reading:
    """Reading changes nothing, so even a fault of the reader need cost no more than its record."""
    try:
        return read_record(value, headers)
    except Exception as error:
        return BadCommand(f"Klamm failed to read the record: {printable(repr(error))}")


def read_record(value: bytes | None, headers: Headers = ()) -> Reading:
    if value is None:
        return BadCommand("the record has no value")
    if value == UNREAD:
        return BadCommand(UNREAD.decode())
    if len(value) > _MOST_READ_BYTES:
        start = _start_of(value)
        return _too_large("the record", len(value), start, _limit_for(start))
    try:
        data = read_json(value)
    except ValueError as error:
        return BadCommand(f"the record {describe(error)}")
    limit = _limit_for(data)
    if len(value) > limit:
        return _too_large("the record", len(value), data, limit)
    parts = templates.parts_of(data, len(value))
    submission = templates.fill_in(parts) if parts else None
    if submission is None:
        reading = _read(data, headers)
        if not isinstance(reading, Submission):
            return reading
        submission = reading
        if parts:
            templates.remember(parts, submission)
    try:
        return with_headers(submission, headers) if headers else submission
    except ValueError as error:
        return _attributed(describe(error), data)


def _read(data: Any, headers: Headers) -> Reading:
    try:
        command = read_command(data)
    except ValueError as error:
        return _attributed(describe(error), data)

    match command:
        case SubmitJob():
            submission = submission_of(command)
            # A manifest can grow as it is read, and one record too large to write stops all.
            size, limit = len(submission.submitted.encode()), command.job.size_limit
            return submission if size <= limit else _too_large("the job", size, data, limit)
        case ControlJob():
            return Order(command.type, command.id, command.uid, command.request_id)
        case UpdateJob():
            return Order(
                "update",
                command.id,
                command.uid,
                command.request_id,
                command.queue,
                command.priority,
                command.parallelism,
            )
        case ControlNode():
            return NodeOrder(
                command.type,
                command.pool,
                command.node or "",
                command.request_id,
                command.labels,
                None if command.at is None else to_epoch_ms(command.at),
                command.reason,
            )
        case ApplySchedule():
            size = len(command.schedule.model_dump_json(exclude_unset=True).encode())
            if size > MAX_COMMAND_BYTES:
                return _too_large("the schedule", size, data)
            try:
                return order_of(command, user_in(headers))
            except ValueError as error:
                return _attributed(describe(error), data)
        case ControlSchedule():
            verb = cast(ScheduleVerb, command.type.removesuffix("_schedule"))
            return ScheduleOrder(verb, command.name, command.uid, command.request_id)
        case DeleteDefinition():
            return Define(kind_of(command), command.name, None, command.request_id)
        case _:
            definition = definition_of(command)
            if (size := len(definition.model_dump_json().encode())) > MAX_COMMAND_BYTES:
                return _too_large(f"the {definition.type}", size, data)
            return Define(definition.type, definition.name, definition, command.request_id)


def _start_of(value: bytes) -> Any:
    try:
        return from_json(value[:_MOST_READ_BYTES], allow_partial=True)
    except ValueError:
        return None


def _limit_for(data: Any) -> int:
    job = data.get("job") if isinstance(data, dict) else None
    has_table = isinstance(job, dict) and job.get("each")
    return MAX_TABLE_COMMAND_BYTES if has_table else MAX_COMMAND_BYTES


def _too_large(what: str, size: int, data: Any, limit: int = MAX_COMMAND_BYTES) -> BadCommand:
    cause = f"{what} is too large: {size} bytes, and the limit is {limit}"
    return _attributed(cause, data)


def _attributed(cause: str, data: Any) -> BadCommand:
    return BadCommand(cause, job_id_of(data), short_text(data, "request_id"), labels_of(data))
