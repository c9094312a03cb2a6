"""Reads one record of `commands`, which anyone may have written."""

from dataclasses import dataclass
from typing import Any

from klamm.deduper.headers import with_headers
from klamm.deduper.normalize import submission_of
from klamm.runtime.core import Headers
from klamm_schemas.commands import (
    ControlJob,
    ControlNode,
    DeleteDefinition,
    SubmitJob,
    UpdateJob,
    definition_of,
    kind_of,
    read_command,
)
from klamm_schemas.forms import describe
from klamm_schemas.json_text import read_json
from klamm_schemas.limits import MAX_COMMAND_BYTES, MAX_LABEL_LENGTH
from klamm_schemas.names import as_text
from klamm_schemas.private.messages import Define, NodeOrder, Order, Submission


@dataclass(frozen=True, slots=True)
class BadCommand:
    """With as much as can be told of whose it was, so that its sender gets an answer."""

    cause: str
    job_id: str | None = None
    request_id: str | None = None


def read_record(
    value: bytes | None, headers: Headers = ()
) -> Submission | Order | Define | NodeOrder | BadCommand:
    if value is None:
        return BadCommand("the record has no value")
    try:
        data = read_json(value)
    except ValueError as error:
        return BadCommand(f"the record {describe(error)}")
    if len(value) > MAX_COMMAND_BYTES:
        return _too_large("the record", len(value), data)
    try:
        command = read_command(data)
    except ValueError as error:
        return _attributed(describe(error), data)

    match command:
        case SubmitJob():
            submission = submission_of(command)
            # A manifest can grow as it is read, and one record too large to write stops all.
            if (size := len(submission.submitted.encode())) > MAX_COMMAND_BYTES:
                return _too_large("the job", size, data)
            try:
                return with_headers(submission, headers) if headers else submission
            except ValueError as error:
                return _attributed(describe(error), data)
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
            return NodeOrder(command.type, command.pool, command.node, command.request_id)
        case DeleteDefinition():
            return Define(kind_of(command), command.name, None, command.request_id)
        case _:
            definition = definition_of(command)
            if (size := len(definition.model_dump_json().encode())) > MAX_COMMAND_BYTES:
                return _too_large(f"the {definition.type}", size, data)
            return Define(definition.type, definition.name, definition, command.request_id)


def _too_large(what: str, size: int, data: Any) -> BadCommand:
    cause = f"{what} is too large: {size} bytes, and the limit is {MAX_COMMAND_BYTES}"
    return _attributed(cause, data)


def _attributed(cause: str, data: Any) -> BadCommand:
    job = data.get("job") if isinstance(data, dict) else None
    metadata = job.get("metadata") if isinstance(job, dict) else None
    job_id = _short_text(job, "id") or _short_text(data, "id") or _short_text(metadata, "name")
    if job_id and (namespace := _short_text(metadata, "namespace")) not in (None, "default"):
        job_id = f"{namespace}.{job_id}"
    return BadCommand(cause, job_id, _short_text(data, "request_id"))


def _short_text(data: Any, name: str) -> str | None:
    try:
        return as_text(data.get(name))[:MAX_LABEL_LENGTH] if isinstance(data, dict) else None
    except ValueError:
        return None
