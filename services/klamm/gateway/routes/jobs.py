"""The routes for jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from klamm.errors import BadInputError, KlammError
from klamm.gateway.openapi import takes
from klamm.gateway.privacy import result_for
from klamm.gateway.routes.parameters import (
    Body,
    Caller,
    Cluster,
    DefaultUser,
    DryRun,
    Labels,
    Position,
    Queues,
    States,
    Users,
    as_json,
    epoch_ms,
    no_job,
)
from klamm.gateway.routes.sending import Send, answers, read_commands
from klamm.gateway.specs import spec_for
from klamm.view.index_map import index_map_of
from klamm.view.listing import JobFilter
from klamm.view.status import position_of
from klamm_schemas.commands import Verb
from klamm_schemas.explanation import Explanation
from klamm_schemas.headers import USER
from klamm_schemas.ids import with_id
from klamm_schemas.limits import MAX_COMPLETIONS
from klamm_schemas.result import Result, Results
from klamm_schemas.status import (
    IndexMap,
    JobLoads,
    JobPage,
    JobResults,
    JobStatus,
    JobSummary,
)

router = APIRouter(tags=["jobs"])


@router.post("/jobs", openapi_extra=takes("Job", or_list=True), **answers(Result | Results))
async def submit(send: Send, body: Body, user: DefaultUser, dry_run: DryRun = False) -> Response:
    """Submit a job, or a list of jobs. A Kubernetes Job manifest is taken too."""

    def command(job: Any) -> dict[str, Any]:
        return {"type": "submit", "job": with_id(job)}

    commands = [*map(command, body)] if isinstance(body, list) else command(body)
    return await send(commands, dry_run=dry_run, headers={USER: user})


@router.post("/commands", openapi_extra=takes("Command", or_list=True), **answers(Result | Results))
async def command(send: Send, body: Body, user: DefaultUser, dry_run: DryRun = False) -> Response:
    """Carry out a command as it is written to Kafka, or a list of them."""
    return await send(body, dry_run=dry_run, headers={USER: user})


@router.post("/jobs/{job_id}/{verb}", **answers())
async def control(send: Send, job_id: str, verb: Verb, uid: str | None = None) -> Response:
    """Cancel, delete, suspend, resume or retry a job."""
    return await send({"type": verb, "id": job_id, "uid": uid})


@router.patch("/jobs/{job_id}", openapi_extra=takes("JobChanges"), **answers())
async def update(send: Send, job_id: str, body: Body, uid: str | None = None) -> Response:
    """Change the queue, the priority or the parallelism of a job that has not finished."""
    if not isinstance(body, dict):
        raise BadInputError("the body must be an object with a queue, a priority or a parallelism")
    return await send({"uid": uid} | body | {"type": "update", "id": job_id})


@router.delete("/jobs/{job_id}", **answers())
async def delete(send: Send, job_id: str, uid: str | None = None) -> Response:
    """Delete a job, cancelling it first if it has not finished."""
    return await control(send, job_id, "delete", uid)


@router.get("/jobs", response_model=JobPage)
async def list_jobs(
    cluster: Cluster,
    labels: Labels,
    queues: Queues,
    states: States,
    users: Users,
    nodes: Annotated[
        list[str],
        Query(alias="node", default_factory=list, description="An attempt runs or ran on any."),
    ],
    search: Annotated[
        list[str], Query(default_factory=list, description="A part of the id, in any case.")
    ],
    since: Annotated[AwareDatetime | None, Query(description="Submitted since then.")] = None,
    finished_since: AwareDatetime | None = None,
    before: Annotated[int | None, Query(ge=0)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """List jobs, the newest first. With a filter, a page may be short and yet not the last."""
    wanted = JobFilter(
        # An empty parameter, as a form sends it, is no filter.
        queues=tuple(filter(None, queues)),
        states=tuple(states),
        users=tuple(filter(None, users)),
        labels=labels,
        id_parts=tuple(filter(None, search)),
        nodes=tuple(filter(None, nodes)),
        since_ms=epoch_ms(since),
        finished_since_ms=epoch_ms(finished_since),
    )
    return as_json(await cluster.store.jobs(before, limit, wanted))


@router.get("/jobs/{job_id}", response_model=JobStatus)
async def status(
    cluster: Cluster,
    job_id: str,
    uid: str | None = None,
    attempts_from: Position = 0,
    from_index: Annotated[int | None, Query(ge=0, le=MAX_COMPLETIONS)] = None,
    attempts: Annotated[int, Query(ge=0, le=10_000)] = 1000,
) -> Response:
    """A job's status, with one page of its attempts.

    With `attempts_from` or `from_index`, the sets of indexes are left empty. With its uid, a job
    can still be read for ten minutes after it was deleted.
    """
    start = attempts_from
    if from_index is not None:
        start = max(start, position_of(from_index, 1))
    found = await cluster.store.status(job_id, uid, start, attempts)
    if found is None:
        raise no_job(job_id)
    return as_json(found)


@router.get("/jobs/{job_id}/summary", response_model=JobSummary)
async def summary(cluster: Cluster, job_id: str, uid: str | None = None) -> Response:
    """The part of a status that does not grow with the job, for polling."""
    found = await cluster.store.summary(job_id, uid)
    if found is None:
        raise no_job(job_id)
    return as_json(found)


@router.get("/jobs/{job_id}/spec", response_model=dict[str, Any])
async def spec(cluster: Cluster, token: Caller, job_id: str, uid: str | None = None) -> Response:
    """The job as it was submitted, in the form that `POST /v1/jobs` takes.

    The values of `env` and `files` are null unless the token may control the job.
    """
    found = await cluster.store.job_and_spec(job_id, uid)
    if found is None:
        raise no_job(job_id)
    job, submitted = found
    return as_json(spec_for(token, job.record, submitted))


@router.get("/jobs/{job_id}/indexes", response_model=IndexMap)
async def indexes(
    cluster: Cluster, job_id: str, cells: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> Response:
    """How many of a job's indexes are in each state, in at most that many cells."""
    found = await cluster.store.job_and_spec(job_id)
    if found is None:
        raise no_job(job_id)
    return as_json(index_map_of(found[0], cells))


@router.get("/jobs/{job_id}/results", response_model=JobResults)
async def results(
    cluster: Cluster,
    job_id: str,
    uid: str | None = None,
    from_index: Annotated[int, Query(ge=0, le=MAX_COMPLETIONS)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    reruns: Annotated[bool, Query(description="If false, only this job's own.")] = True,
) -> Response:
    """One page of the indexes that succeeded, with their variables and results.

    A job and the reruns of its failed indexes have one table. A page of long results may be short.
    """
    found = await cluster.store.results(job_id, uid, from_index, limit, reruns=reruns)
    if found is None:
        raise no_job(job_id)
    return as_json(found)


@router.get("/top", response_model=JobLoads)
async def top(cluster: Cluster, queues: Queues, users: Users) -> Response:
    """What each running job uses now, beside what it asked for, the busiest first."""
    jobs = [
        job
        for job in await cluster.store.loads()
        if (not queues or job.queue in queues) and (not users or job.user in users)
    ]
    return as_json(JobLoads(jobs=jobs))


@router.get("/jobs/{job_id}/explanation", response_model=Explanation)
async def explain(cluster: Cluster, job_id: str, uid: str | None = None) -> Response:
    """Why a job waits. The services that decide are asked, so this needs no Redis."""
    question = {"type": "explain", "id": job_id, "uid": uid}
    (result,) = await cluster.sender.send(read_commands(question))
    if result_for(result, cluster.store.hidden).type == "not_found":
        raise no_job(job_id)
    if result.explanation is None:
        raise KlammError("no answer has come; `klamm doctor` tells which service is not running")
    return as_json(result.explanation)
