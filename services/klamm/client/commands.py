"""The calls that change something."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

from klamm.client.references import JobReference, path_of, split
from klamm.client.steps import (
    ANSWER_TIMEOUT_S,
    PATIENCE_S,
    Item,
    Request,
    Steps,
    Stream,
    ask,
    parse,
)
from klamm.errors import BadInputError, NotFoundError, RejectedError
from klamm_schemas.ids import with_id
from klamm_schemas.result import Result, Results

if TYPE_CHECKING:
    from klamm_schemas.job import Job

JobSpec: TypeAlias = "Mapping[str, Any] | Job"

_COMMANDS_PER_REQUEST = 1000
_BYTES_PER_REQUEST = 4 * 1024 * 1024
_TIMEOUT_PER_COMMAND_S = 0.25
"""The gateway passes on the jobs of a `strict_fifo` queue one after another."""


def submit(job: "JobSpec | None" = None, /, **fields: Any) -> Steps[Result]:
    """Submit a job, given as a mapping, as keywords or both. The result's type is `accepted`,
    `duplicate`, or `pending` if Kafka has it and no service has answered yet.

    Raises `RejectedError` if it is rejected, or if a job with its id has another spec.
    """
    (result,) = yield from submit_all([as_data(job or {}) | fields])
    return checked(result)


def submit_all(jobs: Iterable[JobSpec]) -> Steps[list[Result]]:
    """Submit jobs, a thousand to a request. A rejection is a result here, and raises nothing."""
    # The ids are made up here, so that a request is safe to repeat.
    commands = [{"type": "submit", "job": with_id(as_data(job))} for job in jobs]
    results = []
    for request in _requests(commands):
        results += yield from _post(request, PATIENCE_S)
    return results


def send(commands: Iterable[Mapping[str, Any]]) -> Stream[Result]:
    """Send any commands, as they are written to Kafka. They go as the results are iterated."""
    for request in _requests(commands):
        for result in (yield from _post(request, 0)):
            yield Item(result)


def cancel(job: JobReference) -> Steps[Result]:
    """Stop a job for good. Its id stays taken."""
    return _control("cancel", job)


def delete(job: JobReference) -> Steps[Result]:
    """Delete a job, cancelling it first, and free its id."""
    return _control("delete", job)


def suspend(job: JobReference) -> Steps[Result]:
    """Stop a job's attempts and free its quota, at no cost to its retries."""
    return _control("suspend", job)


def resume(job: JobReference) -> Steps[Result]:
    """Let a suspended job go on."""
    return _control("resume", job)


def retry(job: JobReference) -> Steps[Result]:
    """Run a job's pending follow-ups now."""
    return _control("retry", job)


def update(
    job: JobReference,
    *,
    queue: str | None = None,
    priority: int | None = None,
    parallelism: int | None = None,
) -> Steps[Result]:
    """Change a job that has not finished."""
    return _control("update", job, queue=queue, priority=priority, parallelism=parallelism)


def rerun(job: JobReference, *, new_id: str | None = None, failed: bool = False) -> Steps[Result]:
    """Run a finished job again under a new id: all of it, or the indexes that did not succeed."""
    query = {"uid": split(job)[1], "new_id": new_id, "failed": failed}
    answer = yield from ask(Request("POST", f"{path_of(job)}/rerun", query), 0)
    return checked(parse(Result, answer))


def _control(verb: str, job: JobReference, **changes: object) -> Steps[Result]:
    job_id, uid = split(job)
    return send_one({"type": verb, "id": job_id, "uid": uid, **changes})


def send_one(command: Mapping[str, Any]) -> Steps[Result]:
    (request,) = _requests([command])
    return checked((yield from _post(request, 0))[0])


def _post(request: Request, patience_s: float) -> Steps[list[Result]]:
    answer = yield from ask(request, patience_s)
    return parse(Results, answer).results


def checked(result: Result) -> Result:
    if result.type == "not_found":
        raise NotFoundError(result.message)
    if result.type in ("rejected", "run_skipped") or result.spec_differs:
        raise RejectedError(result)
    return result


def as_data(job: JobSpec) -> dict[str, Any]:
    if isinstance(job, Mapping):
        return dict(job)
    if not hasattr(job, "as_data"):
        raise BadInputError(f"a job is a mapping of fields, not a {type(job).__name__}")
    return job.as_data()


def to_body(value: object) -> bytes:
    return json.dumps(value, default=_plain).encode()


def _requests(commands: Iterable[Mapping[str, Any]]) -> Iterator[Request]:
    batch: list[bytes] = []
    size = 0
    for command in commands:
        batch.append(to_body(command))
        size += len(batch[-1])
        if len(batch) == _COMMANDS_PER_REQUEST or size > _BYTES_PER_REQUEST:
            yield _request(batch)
            batch, size = [], 0
    if batch:
        yield _request(batch)


def _request(batch: list[bytes]) -> Request:
    timeout_s = ANSWER_TIMEOUT_S + len(batch) * _TIMEOUT_PER_COMMAND_S
    return Request("POST", "/v1/commands", body=b"[" + b",".join(batch) + b"]", timeout_s=timeout_s)


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "as_data"):
        return value.as_data()
    raise BadInputError(f"a {type(value).__name__} cannot be sent; give text, numbers or lists")
