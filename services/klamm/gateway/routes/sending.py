"""The one way in which a route carries out commands, so that none can skip the roles."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, Response

from klamm.auth.keyring import Token
from klamm.errors import BadInputError
from klamm.gateway.backend import Backend
from klamm.gateway.roles import authorize
from klamm.gateway.routes.parameters import Caller, Cluster, as_json
from klamm_schemas.commands import Command, read_command
from klamm_schemas.forms import describe
from klamm_schemas.headers import USER
from klamm_schemas.result import Result, Results

MAX_BATCH = 1000

_STATUS_CODES = {
    "accepted": HTTPStatus.CREATED,
    "pending": HTTPStatus.ACCEPTED,
    "not_found": HTTPStatus.NOT_FOUND,
    "rejected": HTTPStatus.CONFLICT,
    "run_skipped": HTTPStatus.CONFLICT,
}


def answers(model: Any = Result) -> dict[str, Any]:
    """Describes, for the OpenAPI document, the responses of a route that sends commands."""
    meanings = {
        201: "Accepted.",
        202: "Kafka has it, and no service has answered yet.",
        409: "Rejected, or a duplicate whose spec differs.",
    }
    responses = {code: {"model": Result, "description": text} for code, text in meanings.items()}
    return {"response_model": model, "responses": responses}


@dataclass(frozen=True, slots=True)
class _Sender:
    cluster: Backend
    token: Token

    async def __call__(
        self, data: Any, *, dry_run: bool = False, headers: Mapping[str, str | None] | None = None
    ) -> Response:
        results = await self.results(data, dry_run, headers or {})
        if isinstance(data, list):
            return as_json(Results(results))
        kind = "rejected" if results[0].spec_differs else results[0].type
        return as_json(results[0], _STATUS_CODES.get(kind, HTTPStatus.OK))

    async def results(
        self, data: Any, dry_run: bool, headers: Mapping[str, str | None]
    ) -> list[Result]:
        """A list is sent only if all of its commands are valid and allowed."""
        entries = await authorize(self.token, read_commands(data), self.cluster.store)
        commands = [entry for entry in entries if not isinstance(entry, Result)]
        if self.token.user is not None:
            headers = {**headers, USER: self.token.user}
        if dry_run:
            results = [Result(type="valid", request_id=command.request_id) for command in commands]
        else:
            results = await self.cluster.execute(commands, self.token.name, headers)
        sent = iter(results)
        return [entry if isinstance(entry, Result) else next(sent) for entry in entries]


async def _sender(cluster: Cluster, token: Caller) -> _Sender:
    return _Sender(cluster, token)


Send = Annotated[_Sender, Depends(_sender)]


def read_commands(data: Any) -> list[Command]:
    is_list = isinstance(data, list)
    if is_list and len(data) > MAX_BATCH:
        raise BadInputError(f"the list has {len(data)} entries; the limit is {MAX_BATCH}")
    commands = []
    items = data if is_list else [data]
    for position, item in enumerate(items):
        try:
            commands.append(read_command(item))
        except ValueError as error:
            where = f"entry {position}: " if is_list else ""
            raise BadInputError(where + describe(error)) from None
    return commands
