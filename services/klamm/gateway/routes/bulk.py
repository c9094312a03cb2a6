"""The route that sends one command to all the jobs that pass a filter."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from klamm.errors import BadInputError
from klamm.gateway.roles import queues_to_control, users_to_control
from klamm.gateway.routes.parameters import Caller, Cluster, Labels, Queues, States, Users, as_json
from klamm.gateway.routes.sending import MAX_BATCH, Send, read_commands
from klamm.view.listing import JobFilter
from klamm.view.store import Store
from klamm_schemas.forms import printable, suggestion
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.result import Result, Results
from klamm_schemas.status import JobSummary

BulkVerb = Literal["cancel", "delete", "suspend", "resume", "update"]

_PARAMETERS = ("queue", "state", "user", "label", "dry_run", "new_queue", "priority", "parallelism")

# A job that has its outcome has finished, or only waits for its attempts to stop.
_APPLIES: dict[BulkVerb, Callable[[JobRecord], bool]] = {
    "cancel": lambda job: job.outcome is None,
    "delete": lambda job: not job.deleting,
    "suspend": lambda job: job.outcome is None and not job.suspended,
    "resume": lambda job: job.outcome is None and job.suspended,
    "update": lambda job: job.outcome is None,
}

router = APIRouter(tags=["jobs"])


@router.post("/bulk/{verb}", response_model=Results)
async def control_all(
    request: Request,
    cluster: Cluster,
    token: Caller,
    send: Send,
    verb: BulkVerb,
    queues: Queues,
    states: States,
    users: Users,
    labels: Labels,
    new_queue: Annotated[str | None, Query(description="For `update`.")] = None,
    priority: Annotated[int | None, Query(description="For `update`.")] = None,
    parallelism: Annotated[int | None, Query(description="For `update`.")] = None,
    dry_run: Annotated[
        bool, Query(description="Send nothing. Each job gets a result of the type `valid`.")
    ] = False,
) -> Response:
    """Cancel, delete, suspend, resume or update every job that passes the filters.

    It leaves out the jobs that the verb would not change, and those that the token may not control.
    """
    controlled = queues_to_control(token, queues, verb)
    # A filter that was passed over would widen the command to other people's jobs.
    for name in request.query_params:
        if name not in _PARAMETERS:
            raise BadInputError(f"{printable(name)}: unknown filter{suggestion(name, _PARAMETERS)}")
    if not (queues or states or users or labels):
        raise BadInputError("give a queue, a state, a user or a label to choose the jobs by")
    changes = {"queue": new_queue, "priority": priority, "parallelism": parallelism}
    command: dict[str, Any] = {"type": verb} | {n: v for n, v in changes.items() if v is not None}
    # Now, so that a bad command is refused even if no job matches.
    read_commands(command | {"id": "any"})

    wanted = JobFilter(
        queues=controlled,
        states=states,
        users=users_to_control(token, users),
        labels=labels,
        condition=_APPLIES[verb],
    )
    jobs = await _all_jobs(cluster.store, wanted)
    if dry_run:
        found = [Result(type="valid", job_id=j.id, uid=j.uid, queue=j.queue) for j in jobs]
        return as_json(Results(found))
    results: list[Result] = []
    for first in range(0, len(jobs), MAX_BATCH):
        batch = [command | {"id": j.id, "uid": j.uid} for j in jobs[first : first + MAX_BATCH]]
        results += await send.results(batch, dry_run=False, headers={})
    return as_json(Results(results))


async def _all_jobs(store: Store, wanted: JobFilter) -> list[JobSummary]:
    jobs: list[JobSummary] = []
    before = None
    while True:
        page = await store.jobs(before, 2 * MAX_BATCH, wanted)
        jobs += page.jobs
        if (before := page.next) is None:
            return jobs
