"""The routes for jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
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
from klamm.service.wall_clock import now_ms
from klamm.view.index_map import index_map_of, indexes_in_doubt
from klamm.view.listing import JobFilter
from klamm.view.status import position_of
from klamm.view.timeline import timeline_of
from klamm.wording.explain import explanation_page
from klamm_schemas.commands import Verb
from klamm_schemas.explanation import Explanation, ExplanationText
from klamm_schemas.headers import USER
from klamm_schemas.ids import with_id
from klamm_schemas.limits import MAX_COMPLETIONS
from klamm_schemas.result import Result, Results
from klamm_schemas.status import (
    IndexMap,
    JobCount,
    JobLoads,
    JobPage,
    JobResults,
    JobStatus,
    JobSummary,
    Timeline,
)

_COUNTED_AT_ONCE = 2000
_NO_ANSWER = "no answer has come; `klamm doctor` tells which service is not running"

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


async def _filter(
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
) -> JobFilter:
    return JobFilter(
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


Wanted = Annotated[JobFilter, Depends(_filter)]
Before = Annotated[int | None, Query(ge=0)]


@router.get("/jobs", response_model=JobPage)
async def list_jobs(
    cluster: Cluster,
    wanted: Wanted,
    before: Before = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """List jobs, the newest first. With a filter, a page may be short and yet not the last."""
    return as_json(await cluster.store.jobs(before, limit, wanted))


@router.get("/job-count", response_model=JobCount)
async def count_jobs(cluster: Cluster, wanted: Wanted, before: Before = None) -> Response:
    """Count the jobs that pass a filter, among a few thousand at a time."""
    page = await cluster.store.jobs(before, _COUNTED_AT_ONCE, wanted)
    return as_json(JobCount(count=len(page.jobs), next=page.next))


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
    cluster: Cluster,
    job_id: str,
    uid: str | None = None,
    cells: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Response:
    """How many of a job's indexes are in each state, in at most that many cells."""
    found = await cluster.store.job_and_spec(job_id, uid)
    if found is None:
        raise no_job(job_id)
    job, _ = found
    latest = await cluster.store.attempts(job.record, indexes_in_doubt(job), None, least={})
    return as_json(index_map_of(job, cells, latest))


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


@router.get("/timeline", response_model=Timeline)
async def timeline(
    cluster: Cluster, minutes: Annotated[int, Query(ge=1, le=10_080)] = 60
) -> Response:
    """The attempts that have run in the last so many minutes, of the newest 200 jobs with any."""
    return as_json(await timeline_of(cluster.store, now_ms() - 60_000 * minutes))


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
        raise KlammError(_NO_ANSWER)
    return as_json(result.explanation)


@router.get("/jobs/{job_id}/explanation-text", response_model=ExplanationText)
async def explain_in_words(cluster: Cluster, job_id: str, uid: str | None = None) -> Response:
    """What `klamm explain` prints. It leaves no event, and it needs Redis."""
    job = await cluster.store.record(job_id, uid)
    if job is None or job.job_id != job_id:
        raise no_job(job_id)
    if (found := await cluster.explain_quietly(job)) is None:
        raise KlammError(_NO_ANSWER)
    text = explanation_page(found)
    return as_json(ExplanationText(text=text, estimated_start_at=found.estimated_start_at))
