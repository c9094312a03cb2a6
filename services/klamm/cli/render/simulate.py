"""`klamm simulate`: puts the scenario together from its files, and shows what came of it."""

from itertools import takewhile
from pathlib import Path

from pydantic import ValidationError

from klamm.cli.render.text import span, table
from klamm.errors import BadInputError
from klamm.files.jobs import read_files
from klamm.files.tables import read_jobs, read_nodes
from klamm.local.report import Report, stacked
from klamm_schemas.commands import Apply, SubmitJob, applying
from klamm_schemas.forms import describe
from klamm_schemas.queue import Queue
from klamm_schemas.scenario import Scenario, Step

_BARS = " ▁▂▃▄▅▆▇█"
_BUCKETS_PER_BAR = 3


def read_scenario(files: list[str], nodes: list[str], jobs: list[str]) -> Scenario:
    """Definitions take effect at the start, over the scenario's own. Without any, the queues that
    the rows name are made."""
    for name in files:
        if name.lower().endswith((".csv", ".tsv")):
            raise BadInputError(f"{name}: give a table with --nodes or --jobs")
    contents = read_files(files, as_scenario=True)
    if len(contents.scenarios) > 1:
        count = len(contents.scenarios)
        raise BadInputError(f"{', '.join(files)}: holds {count} scenarios; give one at a time")
    if not (contents.scenarios or (nodes and jobs)):
        raise BadInputError("give a scenario, or both --nodes and --jobs")
    scenario = contents.scenarios[0] if contents.scenarios else Scenario(steps=[])
    groups = [group for name in nodes for group in read_nodes(name)]
    rows = [step for name in jobs for step in read_jobs(name)]
    definitions = contents.definitions
    if not definitions and not scenario.steps:
        names = {step.command.job.queue for step in rows if isinstance(step.command, SubmitJob)}
        definitions = [Queue(name=name) for name in sorted(names)]
    applied = [Step.model_validate({"command": command}) for command in applying(definitions)]
    opening = list(takewhile(lambda step: isinstance(step.command, Apply), scenario.steps))
    try:
        return Scenario.model_validate(
            {
                "nodes": [*scenario.nodes, *groups],
                "until": scenario.until,
                "steps": [*opening, *applied, *scenario.steps[len(opening) :], *rows],
            }
        )
    except ValidationError as error:
        raise BadInputError(f"{', '.join(nodes)}: {describe(error)}") from None


def write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}") from None


def report_page(report: Report, *, with_bars: bool) -> str:
    def bars(series: list[list[float]], ceiling: float) -> str | None:
        sums = stacked(series)
        means = [
            sum(sums[n : n + _BUCKETS_PER_BAR]) / _BUCKETS_PER_BAR
            for n in range(0, len(sums), _BUCKETS_PER_BAR)
        ]
        marks = _BARS if with_bars else " .:-=+*#@"
        heights = (min(8, max(round(8 * mean / ceiling), mean > 0)) for mean in means)
        return f"|{''.join(marks[height] for height in heights)}|" if means else None

    resources = [
        (r.pool, r.name, r.capacity, f"{r.utilisation:.1%}", bars([*r.use_over_time.values()], 1))
        for r in report.resources
    ]
    most = max((max(queue.waiting_over_time) for queue in report.queues), default=0) or 1
    queues = [
        (
            *(q.name, q.jobs, q.never_started),
            *(
                [span(s) for s in (q.waits.median_s, q.waits.p95_s, q.waits.max_s)]
                if q.waits
                else [None] * 3
            ),
            f"{q.preemptions} ({span(q.preempted_s)} lost)" if q.preemptions else 0,
            bars([q.waiting_over_time], most),
        )
        for q in report.queues
    ]
    over = f"OVER {span(report.span_s)}"
    return "\n\n".join(
        (
            table(("POOL", "RESOURCE", "CAPACITY", "UTILISATION", f"USE {over}"), resources),
            table(
                (
                    "QUEUE",
                    "JOBS",
                    "UNSTARTED",
                    "WAIT",
                    "P95",
                    "MAX",
                    "PREEMPTIONS",
                    f"WAITING {over}",
                ),
                queues,
            ),
        )
    )
