"""The table of `klamm top`."""

from collections.abc import Sequence

from klamm.cli.render.text import pairs, table
from klamm.cli.render.use import asked_cores, cores, progress_text, size
from klamm_schemas.quantities import parse_quantity
from klamm_schemas.status import JobLoad, Measurement

_HEADER = "ID USER QUEUE ATTEMPTS CPU CPU-ASKED MEMORY MEMORY-ASKED ALSO-ASKED PROGRESS"


def top_table(jobs: Sequence[JobLoad]) -> str:
    return table(_HEADER.split(), [*map(_row, jobs)])


def _row(job: JobLoad) -> tuple[object, ...]:
    measured, asked = job.measured or Measurement(), job.asked
    return (
        job.id,
        job.user,
        job.queue,
        job.attempts,
        None if measured.cpu is None else cores(measured.cpu),
        asked_cores(asked),
        None if measured.memory_bytes is None else size(measured.memory_bytes),
        size(float(parse_quantity(asked["memory"]))) if "memory" in asked else None,
        pairs({name: amount for name, amount in asked.items() if name not in ("cpu", "memory")}),
        progress_text(job.progress) or None,
    )
