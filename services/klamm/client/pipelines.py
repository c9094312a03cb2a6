"""The calls for jobs that depend on each other."""

from collections.abc import Iterable

from klamm.client.commands import JobSpec, as_data, checked, to_body
from klamm.client.references import path_in
from klamm.client.steps import PATIENCE_S, Request, Steps, ask, get, parse
from klamm_schemas.ids import made_up_id
from klamm_schemas.result import Result, Results
from klamm_schemas.status import PipelineStatus

_TIMEOUT_S = 600
"""A pipeline may have a thousand jobs, which a `strict_fifo` queue takes one after another."""


def submit_pipeline(jobs: Iterable[JobSpec], *, run_id: str | None = None) -> Steps[str]:
    """Submit jobs as one run, and return its id. Each job gets the id `<run_id>.<its own>`.

    Raises `RejectedError` as `submit` does. The other jobs have then been submitted.
    """
    run_id = run_id or made_up_id("pipeline-")
    body = to_body({"id": run_id, "jobs": [as_data(job) for job in jobs]})
    request = Request("POST", "/v1/pipelines", body=body, timeout_s=_TIMEOUT_S)
    for result in parse(Results, (yield from ask(request, PATIENCE_S))).results:
        checked(result)
    return run_id


def pipeline(run_or_job_id: str) -> Steps[PipelineStatus]:
    """The stages of a run. A job's id gives its run, or else all that dependencies tie to it."""
    return get(PipelineStatus, path_in("pipelines", run_or_job_id))


def repair(run_or_job_id: str) -> Steps[list[Result]]:
    """Run again what has failed, and all that failed because of it. Each new job has a result."""
    path = f"{path_in('pipelines', run_or_job_id)}/repair"
    return parse(Results, (yield from ask(Request("POST", path, timeout_s=_TIMEOUT_S), 0))).results
