"""What `klamm simulate` prints: the jobs, the use of each resource and each queue's waits."""

from klamm.cli.render.text import jobs_table, span, table
from klamm.local.report import QueueReport, Report, stacked
from klamm_schemas.status import JobStatus

_JOBS_SHOWN = 30
_UNICODE_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " .:-=+*#@"
_TALLEST_BAR = 8
_BUCKETS_PER_BAR = 3


def jobs_page(jobs: list[JobStatus]) -> str:
    """Of a long list of jobs, only the first that did not succeed are shown."""
    if len(jobs) <= _JOBS_SHOWN:
        return jobs_table(jobs) + "\n" if jobs else ""
    unsuccessful = [job for job in jobs if job.state != "succeeded"]
    succeeded = len(jobs) - len(unsuccessful)
    summary = f"{succeeded} of {len(jobs)} jobs succeeded; --json lists them all\n"
    if not unsuccessful:
        return summary
    return jobs_table(unsuccessful[:_JOBS_SHOWN]) + "\n" + summary


def report_page(report: Report, *, with_bars: bool) -> str:
    marks = _UNICODE_BARS if with_bars else _ASCII_BARS
    return _resources_table(report, marks) + "\n\n" + _queues_table(report, marks)


def _resources_table(report: Report, marks: str) -> str:
    header = ("POOL", "RESOURCE", "CAPACITY", "UTILISATION", f"USE OVER {span(report.span_s)}")
    rows = []
    for resource in report.resources:
        chart = _sparkline(stacked(resource.use_over_time.values()), 1, marks)
        utilisation = f"{resource.utilisation:.1%}"
        rows.append((resource.pool, resource.name, resource.capacity, utilisation, chart))
    return table(header, rows)


def _queues_table(report: Report, marks: str) -> str:
    chart_title = f"WAITING OVER {span(report.span_s)}"
    header = ("QUEUE", "JOBS", "UNSTARTED", "WAIT", "P95", "MAX", "SLOWDOWN", "PREEMPTIONS")
    most_waiting = max((max(queue.waiting_over_time) for queue in report.queues), default=0) or 1
    rows = []
    for queue in report.queues:
        chart = _sparkline(queue.waiting_over_time, most_waiting, marks)
        rows.append(
            (
                queue.name,
                queue.jobs,
                queue.never_started,
                *_waits(queue),
                None if queue.mean_slowdown is None else f"{queue.mean_slowdown:.1f}",
                _preemptions(queue),
                chart,
            )
        )
    return table((*header, chart_title), rows)


def _waits(queue: QueueReport) -> list[str | None]:
    if queue.waits is None:
        return [None, None, None]
    return [span(queue.waits.median_s), span(queue.waits.p95_s), span(queue.waits.max_s)]


def _preemptions(queue: QueueReport) -> str:
    if not queue.preemptions:
        return "0"
    return f"{queue.preemptions} ({span(queue.preempted_s)} lost)"


def _sparkline(buckets: list[float], ceiling: float, marks: str) -> str | None:
    if not buckets:
        return None
    bars = ""
    for first in range(0, len(buckets), _BUCKETS_PER_BAR):
        mean = sum(buckets[first : first + _BUCKETS_PER_BAR]) / _BUCKETS_PER_BAR
        height = round(_TALLEST_BAR * mean / ceiling)
        if mean > 0:
            # A small value must still look different from none.
            height = max(1, height)
        bars += marks[min(height, _TALLEST_BAR)]
    return f"|{bars}|"
