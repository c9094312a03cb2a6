"""What `klamm pipeline` prints."""

from klamm.cli.render.text import table
from klamm_schemas.forms import printable
from klamm_schemas.status import NOT_NEEDED, PipelineStatus, StageStatus

_HEADER = ("STAGE", "STATE", "DONE", "AFTER", "JOB", "NOTE")
_MOST_NAMED = 4


def pipeline_page(pipeline: PipelineStatus) -> str:
    title = f"pipeline {printable(pipeline.id)}: {pipeline.state}"
    return f"{title}\n\n{table(_HEADER, [*map(_row, pipeline.stages)])}"


def _row(stage: StageStatus) -> tuple[object, ...]:
    job = stage.job
    state = "not needed" if job.reason == NOT_NEEDED else job.state
    parents = [
        name if when == "succeeded" else f"{name} ({when})"
        for name, when in stage.depends_on.items()
    ]
    after = ", ".join(parents[:_MOST_NAMED]) or None
    if more := len(parents[_MOST_NAMED:]):
        after = f"{after} and {more} more"
    note = job.message or (f"rerun {len(stage.earlier)}" if stage.earlier else None)
    return stage.name, state, f"{job.succeeded}/{job.completions}", after, job.id, note
