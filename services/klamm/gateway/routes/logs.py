"""The routes for what attempts have printed."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Response

from klamm.errors import BadInputError, NotFoundError
from klamm.gateway.backend import Backend
from klamm.gateway.routes.parameters import Cluster, Position, as_json, no_job
from klamm_schemas.forms import describe, printable
from klamm_schemas.index_sets import Interval, parse_index_set
from klamm_schemas.limits import MAX_COMPLETIONS
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.status import LogPage, LogPages, LogStream

_INDEXES_PER_ANSWER = 250
_MOST_RANGES = 1000
_START = re.compile(r"([0-9]{1,9})\.([1-9][0-9]{0,6})\.([0-9]{1,15})")

Attempt = Annotated[int | None, Query(ge=1, lt=2**24, description="Default: the latest.")]
Stream = Annotated[LogStream | None, Query(description="Default: both, as they were written.")]

router = APIRouter(tags=["jobs"])


@router.get("/jobs/{job_id}/logs", response_model=LogPage)
async def logs(
    cluster: Cluster,
    job_id: str,
    uid: str | None = None,
    index: Annotated[int, Query(ge=0, le=MAX_COMPLETIONS)] = 0,
    attempt: Attempt = None,
    start: Position = 0,
    stream: Stream = None,
) -> Response:
    """One page of what an attempt printed. By default, the latest attempt of index 0."""
    job = await _job(cluster, job_id, uid)
    found = await cluster.store.attempts(job, [index], attempt, least={})
    if not found:
        which = f"attempt {attempt}" if attempt else "attempt"
        raise NotFoundError(f"no {which} of index {index} of job {job_id} has started")
    (page,) = await cluster.logs.pages(job, [(found[0], start)], stream)
    return as_json(page)


@router.get("/jobs/{job_id}/log-pages", response_model=LogPages)
async def log_pages(
    cluster: Cluster,
    job_id: str,
    starts: Annotated[
        list[str],
        Query(
            alias="start",
            default_factory=list,
            description="`<index>.<number>.<next>` of an earlier page, to go on from there.",
        ),
    ],
    uid: str | None = None,
    indexes: Annotated[str | None, Query(description="Such as `0,2-4`. Default: all.")] = None,
    from_index: Annotated[int, Query(ge=0, le=MAX_COMPLETIONS)] = 0,
    attempt: Attempt = None,
    stream: Stream = None,
) -> Response:
    """One page of output for each of many indexes, without those that have not started."""
    wanted = [(max(a, from_index), b) for a, b in _intervals(indexes) if b >= from_index]
    positions = dict(map(_read_start, starts))
    job = await _job(cluster, job_id, uid)
    started, following = await cluster.store.started_indexes(job, wanted, _INDEXES_PER_ANSWER)
    found = await cluster.store.attempts(job, started, attempt, least=dict(positions.keys()))
    wanted_pages = [(each, positions.get((each.index, each.number), 0)) for each in found]
    pages = await cluster.logs.pages(job, wanted_pages, stream)
    if pages and pages[-1].more:
        following = pages[-1].index
    elif len(pages) < len(found):
        following = found[len(pages)].index
    return as_json(LogPages(pages=pages, next=following))


async def _job(cluster: Backend, job_id: str, uid: str | None) -> JobRecord:
    job = await cluster.store.record(job_id, uid)
    if job is None or job.job_id != job_id:
        raise no_job(job_id)
    return job


def _intervals(indexes: str | None) -> list[Interval]:
    try:
        intervals = [(0, MAX_COMPLETIONS)] if indexes is None else parse_index_set(indexes)
    except ValueError as error:
        raise BadInputError(f"indexes: {describe(error)}") from None
    if len(intervals) > _MOST_RANGES:
        raise BadInputError(f"indexes: has {len(intervals)} ranges; the limit is {_MOST_RANGES}")
    return intervals


def _read_start(text: str) -> tuple[tuple[int, int], int]:
    """Returns an attempt's index and number, with the position in its log."""
    if (match := _START.fullmatch(text)) is None:
        raise BadInputError(f"start: write <index>.<number>.<next>, not {printable(text)!r}")
    return (int(match[1]), int(match[2])), int(match[3])
