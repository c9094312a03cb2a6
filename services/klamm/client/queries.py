"""The calls that read what is there now."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from klamm.client.references import JobReference, path_of, split
from klamm.client.steps import PATIENCE_S, Item, Steps, Stream, get
from klamm_schemas.events import DeadLetter, DeadLetterPage
from klamm_schemas.explanation import Explanation
from klamm_schemas.findings import Finding, Findings
from klamm_schemas.status import (
    JobLoad,
    JobLoads,
    JobPage,
    JobResults,
    JobStatus,
    JobSummary,
    LoadedNode,
    NodePage,
    Usage,
    UsagePage,
)

Plural = Literal["queues", "cohorts", "flavors", "aliases", "priority_classes", "topologies"]
AnyOf = str | Iterable[str] | None
"""One value of a filter, or several of which any will do."""

_ATTEMPTS_PER_PAGE = 10_000
_RESULTS_PER_PAGE = 10_000


def summary(job: JobReference, *, patience_s: float = PATIENCE_S) -> Steps[JobSummary]:
    """The part of a job's status that does not grow with the job."""
    return get(JobSummary, f"{path_of(job)}/summary", patience_s, uid=split(job)[1])


def status(
    job: JobReference, *, attempts: int | None = None, from_index: int | None = None
) -> Steps[JobStatus]:
    """A job's status with all of its attempts, or with that many.

    With `from_index` they start there, and the sets of indexes are left empty.
    """
    path, size = path_of(job), _ATTEMPTS_PER_PAGE if attempts is None else attempts
    whole = page = yield from get(
        JobStatus, path, uid=split(job)[1], attempts=size, from_index=from_index
    )
    while attempts is None and (start := page.next_attempts) is not None:
        page = yield from get(JobStatus, path, uid=whole.uid, attempts=size, attempts_from=start)
        whole.attempts.extend(page.attempts)
    return replace(whole, next_attempts=page.next_attempts)


def results(job: JobReference, *, from_index: int = 0, reruns: bool = True) -> Steps[JobResults]:
    """Each index that succeeded, with its variables and its result.

    With `reruns`, a job and the reruns of its failed indexes have one table, whichever is named.
    """
    path = f"{path_of(job)}/results"
    query = {"uid": split(job)[1], "limit": _RESULTS_PER_PAGE, "reruns": reruns}
    whole = page = yield from get(JobResults, path, **query, from_index=from_index)
    while page.next is not None:
        page = yield from get(JobResults, path, **query, from_index=page.next)
        whole.results.extend(page.results)
    return replace(whole, next=None)


def top(*, queue: AnyOf = None, user: AnyOf = None) -> Steps[list[JobLoad]]:
    """What each running job uses now, beside what it asked for, the busiest first."""
    return (yield from get(JobLoads, "/v1/top", queue=as_list(queue), user=as_list(user))).jobs


def explain(job: JobReference) -> Steps[Explanation]:
    """Why a job waits, in numbers."""
    return get(Explanation, f"{path_of(job)}/explanation", 0, uid=split(job)[1])


def spec(job: JobReference) -> Steps[dict[str, Any]]:
    """A job as it was submitted, which `submit` accepts.

    The values of `env` and `files` are None unless the token may control the job.
    """
    return get(dict[str, Any], f"{path_of(job)}/spec", uid=split(job)[1])


def jobs(
    *,
    queue: AnyOf = None,
    state: AnyOf = None,
    labels: Mapping[str, str] | None = None,
    search: AnyOf = None,
    user: AnyOf = None,
    node: AnyOf = None,
    since: datetime | timedelta | None = None,
    finished_since: datetime | timedelta | None = None,
) -> Stream[JobSummary]:
    """The jobs that pass every filter, the newest first.

    `search` is a part of the id, and `node` is where an attempt runs or ran. A `timedelta` counts
    back from now.
    """
    query = {
        "queue": as_list(queue),
        "state": as_list(state),
        "label": as_pairs(labels),
        "search": as_list(search),
        "user": as_list(user),
        "node": as_list(node),
        "since": _as_instant(since),
        "finished_since": _as_instant(finished_since),
    }
    before = None
    while True:
        page = yield from get(JobPage, "/v1/jobs", **query, before=before, limit=500)
        yield from map(Item, page.jobs)
        if (before := page.next) is None:
            return


def count_jobs() -> Steps[int]:
    """How many jobs there are in all."""
    count, before = 0, None
    while True:
        page = yield from get(JobPage, "/v1/jobs", before=before, limit=1000 if count else 1)
        # A gateway of an earlier release has no total.
        if page.total is not None:
            return page.total
        count += len(page.jobs)
        if (before := page.next) is None:
            return count


def definitions(plural: Plural = "queues") -> Steps[list[dict[str, Any]]]:
    """Each as it would be applied. A queue also has its use, under `status`."""
    return (yield from get(dict[str, list[dict[str, Any]]], f"/v1/{plural}"))[plural]


def nodes() -> Steps[list[LoadedNode]]:
    """Every node, with its load."""
    return (yield from get(NodePage, "/v1/nodes")).nodes


def doctor() -> Steps[list[Finding]]:
    """What `klamm doctor` finds with the gateway's own settings. For admins."""
    return (yield from get(Findings, "/v1/doctor", 0)).findings


def usage(
    *,
    by: Literal["hour", "day"] = "day",
    since: date | None = None,
    until: date | None = None,
    queue: AnyOf = None,
    user: AnyOf = None,
    by_user: bool = False,
) -> Stream[Usage]:
    """Resource-hours for each queue and pool, the oldest first. Both days are included.

    With `by_user`, or with any `user` to keep to, they are split by user too.
    """
    start = since.isoformat() if since else None
    query: dict[str, Any] = {"by": by, "until": until, "queue": as_list(queue)}
    query |= {"user": as_list(user), "by_user": by_user or None}
    while True:
        page = yield from get(UsagePage, "/v1/usage", **query, since=start)
        yield from map(Item, page.usage)
        if (start := page.next) is None:
            return


def dead_letters() -> Stream[DeadLetter]:
    """The records on Kafka that could not be used, the newest first."""
    before = None
    while True:
        page = yield from get(DeadLetterPage, "/v1/dead-letters", before=before)
        yield from map(Item, page.dead_letters)
        if (before := page.next) is None:
            return


def _as_instant(time: datetime | timedelta | None) -> str | None:
    if isinstance(time, timedelta):
        time = datetime.now(UTC) - time
    return None if time is None else time.astimezone(UTC).isoformat()


def as_list(values: AnyOf) -> list[str]:
    return [values] if isinstance(values, str) else list(values or ())


def as_pairs(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (labels or {}).items()]
