"""The routes under /v1."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic_core import to_json

from klamm.gateway.backend import Backend
from klamm.gateway.rerun import rerun_of
from klamm.runtime.errors import BadInputError, KlammError
from klamm_schemas.commands import Command, NodeVerb, Verb, read_command
from klamm_schemas.explanation import Explanation
from klamm_schemas.forms import describe, printable
from klamm_schemas.json_text import read_json
from klamm_schemas.limits import MAX_COMPLETIONS
from klamm_schemas.queue import Kind
from klamm_schemas.reading import with_id
from klamm_schemas.result import Result
from klamm_schemas.status import JobPage, JobState, JobStatus, JobSummary, LogPage

MAX_BODY_BYTES = 16 * 1024 * 1024
MAX_BATCH = 1000

_STATUS_CODES = {
    "accepted": HTTPStatus.CREATED,
    "pending": HTTPStatus.ACCEPTED,
    "not_found": HTTPStatus.NOT_FOUND,
    "rejected": HTTPStatus.CONFLICT,
}

router = APIRouter(prefix="/v1")


async def _backend(request: Request) -> Backend:
    backend: Backend | None = request.app.state.backend
    if backend is None:
        raise KlammError("the gateway is still waiting for Kafka")
    return backend


async def _body(request: Request) -> Any:
    """Read as the deduper reads a record, so that both accept the same things."""
    data = bytearray()
    async for piece in request.stream():
        data += piece
        if len(data) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is larger than the limit of {MAX_BODY_BYTES} bytes")
    try:
        return read_json(bytes(data))
    except ValueError as error:
        raise BadInputError(f"the body {describe(error)}") from None


Cluster = Annotated[Backend, Depends(_backend)]
Body = Annotated[Any, Depends(_body)]
Position = Annotated[int, Query(ge=0, lt=2**53)]


@router.post("/jobs", response_model=Result)
async def submit(cluster: Cluster, body: Body) -> Response:
    """Submit a job, or a list of jobs."""

    def command(job: Any) -> dict[str, Any]:
        return {"type": "submit", "job": with_id(job)}

    return await _answer(
        cluster, [*map(command, body)] if isinstance(body, list) else command(body)
    )


@router.post("/commands", response_model=Result)
async def command(cluster: Cluster, body: Body) -> Response:
    """Carry out a command as it is written to Kafka, or a list of them."""
    return await _answer(cluster, body)


@router.post("/queues", response_model=Result)
async def apply_queue(cluster: Cluster, body: Body) -> Response:
    """Create a queue, or replace its definition."""
    return await _answer(cluster, {"type": "apply_queue", "queue": body})


@router.post("/jobs/{job_id}/rerun", response_model=Result)
async def rerun(
    cluster: Cluster, job_id: str, new_id: str | None = None, failed: bool = False
) -> Response:
    """Run a finished job again under a new id: all of it, or the indexes that did not succeed."""
    found = await cluster.store.job_and_spec(job_id)
    if found is None:
        raise _no_job(job_id)
    job = rerun_of(*found, new_id, only_failed=failed)
    return await _answer(cluster, {"type": "submit", "job": job})


@router.post("/jobs/{job_id}/{verb}", response_model=Result)
async def control(cluster: Cluster, job_id: str, verb: Verb, uid: str | None = None) -> Response:
    """Cancel, delete, suspend, resume or retry a job."""
    return await _answer(cluster, {"type": verb, "id": job_id, "uid": uid})


@router.delete("/jobs/{job_id}", response_model=Result)
async def delete(cluster: Cluster, job_id: str, uid: str | None = None) -> Response:
    """Delete a job, cancelling it first if it has not finished."""
    return await control(cluster, job_id, "delete", uid)


@router.get("/jobs", response_model=JobPage)
async def list_jobs(
    cluster: Cluster,
    queue: str | None = None,
    state: JobState | None = None,
    before: Annotated[int | None, Query(ge=0)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """List jobs, the newest first."""

    def wanted(job: JobSummary) -> bool:
        return queue in (None, job.queue) and state in (None, job.state)

    return _json(await cluster.store.jobs(before, limit, wanted if queue or state else None))


@router.get("/jobs/{job_id}", response_model=JobStatus)
async def status(
    cluster: Cluster,
    job_id: str,
    uid: str | None = None,
    attempts_from: Position = 0,
    attempts: Annotated[int, Query(ge=0, le=10_000)] = 1000,
) -> Response:
    """A job's status, with one page of its attempts.

    With its uid, a job can still be read for ten minutes after it was deleted.
    """
    found = await cluster.store.status(job_id, uid, attempts_from, attempts)
    if found is None:
        raise _no_job(job_id)
    return _json(found)


@router.get("/jobs/{job_id}/summary", response_model=JobSummary)
async def summary(cluster: Cluster, job_id: str, uid: str | None = None) -> Response:
    """The part of a status that does not grow with the job, for polling."""
    found = await cluster.store.summary(job_id, uid)
    if found is None:
        raise _no_job(job_id)
    return _json(found)


@router.get("/jobs/{job_id}/explanation", response_model=Explanation)
async def explain(cluster: Cluster, job_id: str) -> Response:
    """Why a job waits. The services that decide are asked, so this needs no Redis."""
    (result,) = await cluster.commander.send(_commands({"type": "explain", "id": job_id}))
    if result.type == "not_found":
        raise _no_job(job_id)
    if result.explanation is None:
        raise KlammError("no answer has come; `klamm doctor` tells which service is not running")
    return _json(result.explanation)


@router.get("/jobs/{job_id}/logs", response_model=LogPage)
async def logs(
    cluster: Cluster,
    job_id: str,
    index: Annotated[int, Query(ge=0, le=MAX_COMPLETIONS)] = 0,
    attempt: Annotated[int | None, Query(ge=1, lt=2**24)] = None,
    start: Position = 0,
) -> Response:
    """One page of what an attempt printed. By default, the latest attempt of index 0."""
    job = await cluster.store.record(job_id)
    if job is None:
        raise _no_job(job_id)
    found = await cluster.store.attempt(job, index, attempt)
    if found is None:
        which = f"attempt {attempt}" if attempt else "attempt"
        raise HTTPException(404, f"no {which} of index {index} of job {job_id} has started")
    return _json(await cluster.logs.page(job, found, start))


@router.get("/queues")
async def list_queues(cluster: Cluster) -> Response:
    """Each queue's definition, with its use under `status`."""
    queues = (await cluster.store.catalog()).queues()
    return _json(
        {"queues": [queue.model_dump(mode="json") | {"status": status} for queue, status in queues]}
    )


@router.delete("/queues/{name}", response_model=Result)
async def delete_queue(cluster: Cluster, name: str) -> Response:
    """Delete a queue, unless jobs hold or wait for its quota."""
    return await _answer(cluster, {"type": "delete_queue", "name": name})


def _add_listing(kind: Kind, plural: str) -> None:
    @router.get(f"/{plural}", name=f"list_{plural}")
    async def listing(cluster: Cluster) -> Response:
        found = (await cluster.store.catalog()).definitions().of_kind(kind)
        return _json({plural: [found[name] for name in sorted(found)]})


_add_listing("cohort", "cohorts")
_add_listing("flavor", "flavors")
_add_listing("alias", "aliases")


@router.get("/nodes")
async def list_nodes(cluster: Cluster) -> Response:
    return _json({"nodes": (await cluster.store.catalog()).nodes()})


@router.post("/nodes/{node}/{verb}", response_model=Result)
async def control_node(
    cluster: Cluster, node: str, verb: NodeVerb, pool: str = "default"
) -> Response:
    """Cordon, uncordon or drain a node."""
    return await _answer(cluster, {"type": verb, "node": node, "pool": pool})


def _commands(data: Any) -> list[Command]:
    is_list = isinstance(data, list)
    if is_list and len(data) > MAX_BATCH:
        raise BadInputError(f"the list has {len(data)} entries; the limit is {MAX_BATCH}")
    commands = []
    for position, item in enumerate(data if is_list else [data]):
        try:
            commands.append(read_command(item))
        except ValueError as error:
            raise BadInputError(f"entry {position}: " * is_list + describe(error)) from None
    return commands


async def _answer(cluster: Backend, data: Any) -> Response:
    """Of a list, either all are valid and sent, or none is."""
    results = await cluster.carry_out(_commands(data))
    if isinstance(data, list):
        return _json({"results": results})
    kind = "rejected" if results[0].spec_differs else results[0].type
    return _json(results[0], _STATUS_CODES.get(kind, HTTPStatus.OK))


def _no_job(job_id: str) -> HTTPException:
    return HTTPException(404, f"there is no job {printable(job_id)}")


def _json(value: object, status_code: int = HTTPStatus.OK) -> Response:
    return Response(to_json(value), status_code, media_type="application/json")
