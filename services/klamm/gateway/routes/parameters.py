"""What several routes take, and how they answer."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any, get_args
from urllib.parse import unquote

from fastapi import Depends, Header, HTTPException, Query, Request, Response
from pydantic import WithJsonSchema
from pydantic_core import to_json

from klamm.auth.keyring import Token
from klamm.errors import BadInputError, KlammError, NotFoundError
from klamm.gateway.backend import Backend
from klamm_schemas.forms import describe, printable
from klamm_schemas.headers import USER
from klamm_schemas.json_text import read_json
from klamm_schemas.names import as_user
from klamm_schemas.status import JobState


async def _backend(request: Request) -> Backend:
    backend: Backend | None = request.app.state.backend
    if backend is None:
        raise KlammError("the gateway is still waiting for Kafka")
    return await backend.for_caller(request.state.token)


async def _token(request: Request) -> Token:
    token: Token = request.state.token
    return token


async def _body(request: Request) -> Any:
    """Parses the body as the deduper parses a record, so that both accept the same input."""
    data, limit = bytearray(), request.app.state.max_body_bytes
    async for piece in request.stream():
        data += piece
        if len(data) > limit:
            raise HTTPException(413, f"the body is larger than the limit of {limit} bytes")
    try:
        return read_json(bytes(data))
    except ValueError as error:
        raise BadInputError(f"the body {describe(error)}") from None


async def _labels(
    label: Annotated[list[str], Query(default_factory=list, description="name=value; all match")],
) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in label:
        name, equals, value = text.partition("=")
        if not equals:
            raise BadInputError(f"label: write name=value, not {printable(text)!r}")
        if labels.setdefault(name, value) != value:
            raise BadInputError(f"label: {printable(name)} cannot have two values at once")
    return labels


async def _default_user(
    encoded: Annotated[
        str,
        Header(alias=USER, description="The user of any job that names none, percent-encoded."),
    ] = "",
) -> str | None:
    try:
        return as_user(unquote(encoded, errors="strict")) if encoded else None
    except UnicodeError:
        raise BadInputError(f"the header {USER} is not percent-encoded UTF-8") from None
    except ValueError as error:
        raise BadInputError(f"the header {USER} {error}") from None


Cluster = Annotated[Backend, Depends(_backend)]
Caller = Annotated[Token, Depends(_token)]
Body = Annotated[Any, Depends(_body)]
Labels = Annotated[dict[str, str], Depends(_labels)]
DefaultUser = Annotated[str | None, Depends(_default_user)]
Queues = Annotated[
    list[str], Query(alias="queue", default_factory=list, description="Any of these.")
]
Users = Annotated[list[str], Query(alias="user", default_factory=list, description="Any of these.")]
_STATE = {"type": "string", "enum": list(get_args(JobState))}
States = Annotated[
    list[JobState],
    # Clients that were generated from the first release's document pass one state, not a list.
    WithJsonSchema({"anyOf": [_STATE, {"type": "array", "items": _STATE}]}),
    Query(alias="state", default_factory=list, description="Any of these."),
]
Position = Annotated[int, Query(ge=0, lt=2**53)]
DryRun = Annotated[bool, Query(description="Check it, and send nothing. The result is `valid`.")]


def epoch_ms(instant: datetime | None) -> int | None:
    return None if instant is None else max(0, round(instant.timestamp() * 1000))


def no_job(job_id: str) -> NotFoundError:
    return NotFoundError(f"there is no job {printable(job_id)}")


def as_json(value: object, status_code: int = HTTPStatus.OK) -> Response:
    """Skips FastAPI's validation of the response, which would take most of the time."""
    return Response(to_json(value), status_code, media_type="application/json")
