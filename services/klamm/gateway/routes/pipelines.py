"""The routes for jobs that depend on each other, and for running jobs again."""

import asyncio

from fastapi import APIRouter, Response

from klamm.auth.keyring import Token
from klamm.errors import BadInputError, NotFoundError
from klamm.gateway.openapi import takes
from klamm.gateway.repair import is_spoilt, to_repair
from klamm.gateway.rerun import Rerun, plan_rerun, stem_of_rerun
from klamm.gateway.roles import check_user, controls, refusal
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
from klamm_schemas.ids import made_up_id
from klamm_schemas.labels import PIPELINE_LABEL
from klamm_schemas.pipeline import Pipeline
from klamm_schemas.result import Result, Results
from klamm_schemas.status import PipelineStatus

_RERUNS_AT_ONCE = 100
_UID_IN_ID = 12

router = APIRouter(tags=["jobs"])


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
    failed = to_repair(stages, named)
    # Anyone can give a job a run's label, or make it depend on another queue's.
    chosen = [stage for stage in failed if _controls(token, stage)]
    if failed and not chosen:
        record = failed[0].latest.record
        check_user(token, record.user, f"job {record.job_id}")
        raise refusal(token, f"rerun jobs of queue {record.queue}")
    # By the job that each replaces, so that a repair which is sent twice runs once.
    new_ids = {
        stage.first_id: stem_of_rerun(stage.first_id) + stage.latest.record.uid[:_UID_IN_ID]
        for stage in chosen
    }
    planned = [await _plan_repair(store, stage, new_ids) for stage in chosen]
    # All are checked first, so that none is sent if one is refused.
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
    token: Caller,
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
    check_user(token, found[0].record.user, f"job {job_id}")
    new_id = new_id or made_up_id(stem_of_rerun(job_id))
    command, headers = await plan_rerun(cluster.store, *found, new_id, only_failed=failed)
    return await send(command, headers=headers)


def _controls(token: Token, stage: Stage) -> bool:
    return controls(token, stage.latest.record.queue, stage.latest.record.user)


async def _plan_repair(store: Store, stage: Stage, new_ids: dict[str, str]) -> Rerun:
    record, spec = stage.latest
    found = await store.job_and_spec(record.job_id, record.uid)
    if found is None:
        raise no_job(record.job_id)
    # The indexes of a gang, or of a job with a success policy, mean nothing without each other.
    is_divisible = not (spec.needs.gang or spec.rules.goals)
    only_failed = is_divisible and 0 < record.succeeded < spec.size
    new_id = new_ids[stage.first_id]
    return await plan_rerun(store, *found, new_id, only_failed=only_failed, along_with=new_ids)


def _no_pipeline(pipeline_id: str) -> NotFoundError:
    return NotFoundError(f"there is no pipeline or job {printable(pipeline_id)}")
