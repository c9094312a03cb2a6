"""The figures of a simulation: utilisation, waits, slowdown and preemptions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from statistics import fmean, median

from klamm.local.scripted import START_MS
from klamm_schemas.private.spec import Amounts
from klamm_schemas.quantities import format_milli, to_amounts
from klamm_schemas.scenario import Scenario
from klamm_schemas.status import JobStatus

_BUCKETS = 120
_SHORTEST_RUN_S = 10


@dataclass(frozen=True, kw_only=True)
class Waits:
    """The time from submission to first start, over the jobs that started."""

    mean_s: float
    median_s: float
    p95_s: float
    max_s: float


@dataclass(frozen=True, kw_only=True)
class QueueReport:
    name: str
    jobs: int
    never_started: int
    waits: Waits | None
    mean_slowdown: float | None
    """Over the jobs that ran and have finished."""
    preemptions: int
    preempted_s: float
    """How long those attempts had run."""
    waiting_over_time: list[float]
    """The mean number of jobs that had yet to start, in equal parts of the span."""


@dataclass(frozen=True, kw_only=True)
class ResourceReport:
    pool: str
    name: str
    capacity: str
    utilisation: float
    use_over_time: dict[str, list[float]]
    """By queue: its mean fraction of the capacity, in equal parts of the span."""


@dataclass(frozen=True, kw_only=True)
class Report:
    from_s: float
    span_s: float
    """The time from the first submission to `until`, or else to the end of the last attempt."""
    resources: list[ResourceReport]
    queues: list[QueueReport]
    mean_slowdown: float | None
    """Over all queues."""


class _Series:
    def __init__(self, from_s: float, span_s: float) -> None:
        self._from_s = from_s
        self._width_s = span_s / _BUCKETS
        # Differences, so that a long interval costs no more than a short one.
        self._steps = [0.0] * (_BUCKETS + 2)

    def add(self, begin_s: float, end_s: float, amount: float) -> None:
        if not self._width_s:
            return
        for at_s, change in ((begin_s, amount), (end_s, -amount)):
            part, bucket = math.modf(min(_BUCKETS, (at_s - self._from_s) / self._width_s))
            self._steps[int(bucket)] += change * (1 - part)
            self._steps[int(bucket) + 1] += change * part

    def means(self) -> list[float]:
        return [max(0, round(mean, 6)) for mean in accumulate(self._steps[:_BUCKETS])]


def report_of(scenario: Scenario, jobs: Sequence[tuple[JobStatus, Amounts]]) -> Report:
    """Each job comes with what one of its attempts takes."""
    capacity: Counter[tuple[str, str]] = Counter()
    pools = {name: group.pool for group in scenario.nodes for name in group.names}
    for group in scenario.nodes:
        for name, amount in to_amounts(group.resources):
            capacity[group.pool, name] += amount * group.count
    from_s = min((_seconds(job.created_at) for job, _ in jobs), default=0)
    moments = (t for job, _ in jobs for a in job.attempts for t in (a.started_at, a.ended_at) if t)
    last_s = max((*map(_seconds, moments), *(_seconds(job.created_at) for job, _ in jobs), 0))
    end_s = last_s if scenario.until is None else scenario.until.total_seconds()

    def series() -> _Series:
        return _Series(from_s, end_s - from_s)

    use: dict[tuple[str, str], dict[str, _Series]] = {key: defaultdict(series) for key in capacity}
    by_queue: dict[str, list[JobStatus]] = defaultdict(list)
    for job, resources in jobs:
        by_queue[job.queue].append(job)
        for attempt in job.attempts:
            if not attempt.started_at:
                continue
            for name, amount in resources:
                key = pools[attempt.node or ""], name
                interval = _seconds(attempt.started_at), _seconds(attempt.ended_at, end_s)
                use[key][job.queue].add(*interval, amount / capacity[key])
    resource_reports = []
    for (pool, name), queues in sorted(use.items()):
        means = {queue: queues[queue].means() for queue in sorted(queues)}
        resource_reports.append(
            ResourceReport(
                pool=pool,
                name=name,
                capacity=format_milli(capacity[pool, name]),
                utilisation=round(sum(map(sum, means.values())) / _BUCKETS, 6),
                use_over_time=means,
            )
        )
    return Report(
        from_s=from_s,
        span_s=end_s - from_s,
        resources=resource_reports,
        queues=[_of_queue(name, by_queue[name], series(), end_s) for name in sorted(by_queue)],
        mean_slowdown=_mean_slowdown(job for job, _ in jobs),
    )


def slowdown(wait_s: float, run_s: float) -> float:
    """Bounded, as is usual: the shortest jobs would otherwise outweigh all the others."""
    return max(1.0, (wait_s + run_s) / max(run_s, _SHORTEST_RUN_S))


def stacked(series: Iterable[Sequence[float]]) -> list[float]:
    return [sum(column) for column in zip(*series, strict=True)]


def _of_queue(name: str, jobs: list[JobStatus], waiting: _Series, end_s: float) -> QueueReport:
    waits = []
    for job in jobs:
        started_at = _first_start(job)
        from_s = _seconds(job.created_at)
        until_s = _seconds(started_at or job.finished_at, end_s)
        waiting.add(from_s, until_s, 1)
        if started_at:
            waits.append(round(until_s - from_s, 3))
    preempted = [a for job in jobs for a in job.attempts if a.state == "preempted"]
    return QueueReport(
        name=name,
        jobs=len(jobs),
        never_started=len(jobs) - len(waits),
        waits=_summarize(waits) if waits else None,
        mean_slowdown=_mean_slowdown(jobs),
        preemptions=len(preempted),
        preempted_s=sum(
            _seconds(a.ended_at) - _seconds(a.started_at or a.ended_at) for a in preempted
        ),
        waiting_over_time=waiting.means(),
    )


def _mean_slowdown(jobs: Iterable[JobStatus]) -> float | None:
    """A job's run lasts from its first start to its end."""
    slowdowns = []
    for job in jobs:
        started_at = _first_start(job)
        if started_at and job.finished_at:
            wait_s = _seconds(started_at) - _seconds(job.created_at)
            slowdowns.append(slowdown(wait_s, _seconds(job.finished_at) - _seconds(started_at)))
    return round(fmean(slowdowns), 3) if slowdowns else None


def _first_start(job: JobStatus) -> str | None:
    return min((a.started_at for a in job.attempts if a.started_at), default=None)


def _summarize(waits: list[float]) -> Waits:
    waits = sorted(waits)
    p95_s = waits[math.ceil(0.95 * len(waits)) - 1]
    return Waits(mean_s=fmean(waits), median_s=median(waits), p95_s=p95_s, max_s=waits[-1])


def _seconds(instant: str | None, default: float = 0) -> float:
    if instant is None:
        return default
    return round(datetime.fromisoformat(instant).timestamp() - START_MS / 1000, 3)
