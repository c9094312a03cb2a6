"""The routes for what has happened, and for how the cluster is doing."""

from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime

from klamm.auth.keyring import Role
from klamm.doctor.checks import run_checks
from klamm.errors import BadInputError
from klamm.gateway.dead_letters import dead_letters
from klamm.gateway.privacy import dead_letter_for
from klamm.gateway.roles import refusal
from klamm.gateway.routes.parameters import (
    Caller,
    Cluster,
    Labels,
    Queues,
    Users,
    as_json,
    epoch_ms,
)
from klamm.gateway.stream import EventFilter
from klamm.view.usage import usage_of
from klamm_schemas.events import DeadLetterPage
from klamm_schemas.findings import Findings
from klamm_schemas.status import Usage, UsagePage

_USAGE_PER_PAGE = 5000

router = APIRouter(tags=["records"])


# FastAPI's EventSourceResponse wants a route that yields, and would write each event separately.
class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@dataclass
class Identity:
    name: str
    role: Role
    queues: list[str]
    user: str | None = None


@router.get(
    "/events",
    response_class=EventStream,
    responses={410: {"description": "The events behind the cursor have expired."}},
)
async def events(
    cluster: Cluster,
    token: Caller,
    labels: Labels,
    types: Annotated[list[str], Query(alias="type", default_factory=list)],
    jobs: Annotated[list[str], Query(alias="job", default_factory=list)],
    queues: Queues,
    after: Annotated[str | None, Query(description="The id of the last message.")] = None,
    since: Annotated[AwareDatetime | None, Query(description="Default: now.")] = None,
    follow: Annotated[bool, Query(description="If false, it ends at the present.")] = True,
    last_event_id: Annotated[str | None, Header(description="Overrides `after`.")] = None,
) -> Response:
    """Stream events, as on Kafka. Messages named `cursor` and `end` only carry an id."""
    wanted = EventFilter(
        jobs, queues, labels, types, partial(cluster.private_queues.hidden_from, token)
    )
    messages = await cluster.events.open(
        wanted, last_event_id or after, epoch_ms(since), is_endless=follow
    )
    # X-Accel-Buffering keeps nginx from holding messages back.
    return EventStream(messages, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})


@router.get("/dead-letters", response_model=DeadLetterPage)
async def list_dead_letters(
    cluster: Cluster,
    token: Caller,
    before: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 50,
) -> Response:
    """The records that could not be used, the newest first. Only an admin sees their values."""
    page = await dead_letters(cluster.clients, cluster.layout, before, limit)
    if token.role != "admin":
        letters = [dead_letter_for(letter, cluster.store.hidden) for letter in page.dead_letters]
        page = replace(page, dead_letters=letters)
    return as_json(page)


@router.get("/usage", response_model=UsagePage)
async def usage(
    cluster: Cluster,
    queues: Queues,
    users: Users,
    by: Literal["hour", "day"] = "day",
    by_user: Annotated[bool, Query(description="Split it by user, as naming any does.")] = False,
    since: date = date.min,
    until: Annotated[date, Query(description="Included.")] = date.max,
) -> Response:
    """Resource-hours for each queue and pool, the oldest first. Days are those of UTC."""
    if "" in queues:
        raise BadInputError("queue: must not be empty")
    found: list[Usage] = []
    for day in await cluster.store.usage_days():
        if since.isoformat() <= day <= until.isoformat():
            if len(found) >= _USAGE_PER_PAGE:
                return as_json(UsagePage(usage=found, next=day))
            records = await cluster.store.usage(day, queues)
            of_day = usage_of(day, records, by, by_user=by_user or bool(users))
            found += (each for each in of_day if not users or each.user in users)
    return as_json(UsagePage(usage=found, next=None))


@router.get("/doctor", response_model=Findings)
async def doctor(request: Request, token: Caller) -> Response:
    """Check the broker, the topics, each service, the executors and Redis. For admins."""
    if token.role != "admin":
        raise refusal(token, "examine the cluster")
    # It takes no `Cluster`, since it is needed most while the gateway waits for Kafka.
    checks = run_checks(request.app.state.settings)
    return as_json(Findings([finding async for finding in checks]))


@router.get("/token", response_model=Identity)
async def identity(token: Caller) -> Response:
    """The caller's name, role and user."""
    return as_json(Identity(token.name, token.role, token.queues, token.user))
