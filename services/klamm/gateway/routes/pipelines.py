"""The routes for jobs that depend on each other, and for running jobs again."""

import asyncio
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from klamm.errors import BadInputError, NotFoundError
from klamm.gateway import rerun as reruns
from klamm.gateway.openapi import takes
from klamm.gateway.repair import is_spoilt, to_repair
from klamm.gateway.roles import refusal
from klamm.gateway.routes.parameters import (
    Body,
    Caller,
    Cluster,
    DefaultUser,
    DryRun,
    as_json,
    no_job,
)
from klamm.gateway.routes.sending import Send, answers
from klamm.view.stages import Stage, pipeline_status
from klamm.view.store import Store
from klamm_schemas.forms import describe, printable
from klamm_schemas.headers import USER
from klamm_schemas.labels import PIPELINE_LABEL
from klamm_schemas.pipeline import Pipeline
from klamm_schemas.result import Result, Results
from klamm_schemas.status import PipelineStatus

_RERUNS_AT_ONCE = 100

router = APIRouter(tags=["jobs"])


class _Rerun(NamedTuple):
    command: dict[str, Any]
    headers: dict[str, str | None]


@router.post("/pipelines", openapi_extra=takes("Pipeline"), response_model=Results)
async def submit_pipeline(
    send: Send, body: Body, user: DefaultUser, dry_run: DryRun = False
) -> Response:
    """Submit jobs as one run of a pipeline. With the same id, it is safe to repeat."""
    try:
        jobs = Pipeline.model_validate(body).jobs_to_submit()
    except ValueError as error:
        raise BadInputError(describe(error)) from None
    commands = [{"type": "submit", "job": job} for job in jobs]
    return await send(commands, dry_run=dry_run, headers={USER: user})


@router.get("/pipelines/{pipeline_id}", response_model=PipelineStatus)
async def pipeline(cluster: Cluster, pipeline_id: str) -> Response:
    """The stages of a run. A job's id gives its run, or else all that dependencies tie to it."""
    store = cluster.store
    stages = await store.pipeline(pipeline_id)
    if not stages.all and (job := await store.summary(pipeline_id, None)):
        if run_id := job.labels.get(PIPELINE_LABEL):
            stages = await store.pipeline(run_id)
        if run_id and stages.all:
            pipeline_id = run_id
        else:
            stages = await store.stages_around([job.id], lambda _: True)
    if not stages.all:
        raise _no_pipeline(pipeline_id)
    return as_json(pipeline_status(pipeline_id, stages))


@router.post("/pipelines/{pipeline_id}/repair", response_model=Results)
async def repair(cluster: Cluster, token: Caller, send: Send, pipeline_id: str) -> Response:
    """Run again all of a run that has not succeeded, and only the indexes that have not.

    With a job's id: that job, what made it fail, and all that failed because of those.
    """
    if token.role == "read":
        raise refusal(token, "repair")
    store = cluster.store
    stages, named = await store.pipeline(pipeline_id), None
    if not stages.all:
        own = (await store.stages_around([pipeline_id])).of(pipeline_id)
        if own is None:
            raise _no_pipeline(pipeline_id)
        stages = await store.stages_around(
            [pipeline_id], lambda job: job.first_id == own.first_id or is_spoilt(job)
        )
        named = stages.of(pipeline_id)
    chosen = to_repair(stages, named)
    new_ids = {stage.first_id: reruns.new_id_for(stage.first_id) for stage in chosen}
    planned = [await _plan(store, stage, new_ids) for stage in chosen]
    # All are checked first, so that a role which allows only some has none of them sent.
    for command, _ in planned:
        await send.results([command], dry_run=True, headers={})
    results: list[Result] = []
    for first in range(0, len(planned), _RERUNS_AT_ONCE):
        sending = (
            send.results([command], dry_run=False, headers=headers)
            for command, headers in planned[first : first + _RERUNS_AT_ONCE]
        )
        results += (result for (result,) in await asyncio.gather(*sending))
    return as_json(Results(results))


@router.post("/jobs/{job_id}/rerun", **answers())
async def rerun(
    cluster: Cluster,
    send: Send,
    job_id: str,
    uid: str | None = None,
    new_id: str | None = None,
    failed: bool = False,
) -> Response:
    """Run a finished job again under a new id: all of it, or the indexes that did not succeed.

    It depends on the latest rerun of each job that the first depended on.
    """
    found = await cluster.store.job_and_spec(job_id, uid)
    if found is None:
        raise no_job(job_id)
    job, spec = found
    again = reruns.rerun_of(job, spec, new_id or reruns.new_id_for(job_id), only_failed=failed)
    parents = await cluster.store.stages_around(job.spec.depends_on)
    again["depends_on"] = reruns.dependencies_of(job, parents, {})
    headers = reruns.headers_of(job, only_failed=failed)
    return await send({"type": "submit", "job": again}, headers=headers)


async def _plan(store: Store, stage: Stage, new_ids: dict[str, str]) -> _Rerun:
    record = stage.latest.record
    found = await store.job_and_spec(record.job_id, record.uid)
    if found is None:
        raise no_job(record.job_id)
    job, spec = found
    # Also if none has succeeded, so that the results of all its jobs make one table.
    only_failed = not job.spec.needs.gang and record.succeeded < job.spec.size
    again = reruns.rerun_of(job, spec, new_ids[stage.first_id], only_failed=only_failed)
    parents = await store.stages_around(job.spec.depends_on)
    again["depends_on"] = reruns.dependencies_of(job, parents, new_ids)
    return _Rerun({"type": "submit", "job": again}, reruns.headers_of(job, only_failed=only_failed))


def _no_pipeline(pipeline_id: str) -> NotFoundError:
    return NotFoundError(f"there is no pipeline or job {printable(pipeline_id)}")
