"""A job's indexes by state, in a number of cells that does not grow with the job."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

from klamm_schemas.index_sets import intervals_of
from klamm_schemas.limits import MAX_LIVE_ATTEMPTS
from klamm_schemas.private.progress import CHUNK_SIZE, StoredJob, selection_of
from klamm_schemas.status import AttemptStatus, IndexMap

_FAILED_LISTED = 100


def indexes_in_doubt(job: StoredJob) -> list[int]:
    """Those of which only the latest attempt tells whether they run, or how they were left."""
    if job.record.finished_at_ms is None:
        return [index for index, _ in job.live_attempts()] if job.record.running else []
    return list(islice(job.begun_and_not_done(), 2 * MAX_LIVE_ATTEMPTS))


def index_map_of(job: StoredJob, most_cells: int, latest: Sequence[AttemptStatus] = ()) -> IndexMap:
    """`latest` has the latest attempt of each index that is in doubt."""
    cells = _Cells(job.spec.completions, most_cells)
    is_over, live = job.record.finished_at_ms is not None, dict(job.live_attempts())
    running = {a.index for a in latest if a.state == "running" and live.get(a.index) == a.number}
    due = (index for index, record in job.indexes.items() if record.phase == "backing_off")
    left = latest if is_over else ()
    # A job that fails at its backoff_limit leaves the index that did it without a verdict.
    last_failed = cells.of_indexes(a.index for a in left if a.state == "failed")
    failed = zip(cells.of_bitmap(bitmap_of(job, "failed")), last_failed, strict=True)
    known = {
        "succeeded": cells.of_bitmap(bitmap_of(job, "succeeded")),
        "failed": [for_good | last for for_good, last in failed],
        "stopped": cells.of_indexes(a.index for a in left if a.state != "failed"),
        "running": cells.of_indexes(running),
        "pending": cells.of_indexes(live.keys() - running),
        "backing_off": cells.of_indexes(() if is_over else due),
    }
    size, selection = job.spec.completions, selection_of(job.spec)
    wanted = (selection.bits if selection else (1 << size) - 1).to_bytes(size // 8 + 1, "little")
    by_cell = zip(cells.of_bitmap(wanted), *known.values(), strict=True)
    known["waiting"] = [bits & ~sum(others) for bits, *others in by_cell]

    counts = {state: [bits.bit_count() for bits in each] for state, each in known.items()}
    live_counts = list(map(sum, zip(counts.pop("pending"), counts["running"], strict=True)))
    return IndexMap(
        size=size,
        per_cell=cells.per_cell,
        live=live_counts,
        first={state: cells.lowest(each) for state, each in known.items()},
        failed_indexes=list(islice(cells.indexes(known["failed"]), _FAILED_LISTED)),
        **counts,
    )


class _Cells:
    """A set of indexes is a list with a bitmap for each cell."""

    def __init__(self, size: int, most: int) -> None:
        self.per_cell = max(1, math.ceil(size / most))
        self._starts = range(0, size, self.per_cell)

    def of_bitmap(self, bitmap: bytes) -> list[int]:
        # A slice for each cell, since shifting the whole would copy it each time.
        per_cell, mask = self.per_cell, (1 << self.per_cell) - 1
        parts = ((bitmap[at // 8 : (at + per_cell) // 8 + 1], at % 8) for at in self._starts)
        return [int.from_bytes(part, "little") >> skip & mask for part, skip in parts]

    def of_indexes(self, indexes: Iterable[int]) -> list[int]:
        cells = [0] * len(self._starts)
        for index in indexes:
            cells[index // self.per_cell] |= 1 << index % self.per_cell
        return cells

    def lowest(self, cells: list[int]) -> list[int | None]:
        pairs = zip(self._starts, cells, strict=True)
        return [start + (bits & -bits).bit_length() - 1 if bits else None for start, bits in pairs]

    def indexes(self, cells: list[int]) -> Iterable[int]:
        for start, bits in zip(self._starts, cells, strict=True):
            for first, last in intervals_of(bits, start):
                yield from range(first, last + 1)


def bitmap_of(job: StoredJob, how: Literal["succeeded", "failed"]) -> bytes:
    chunks = (job.chunks.get(number) for number in range(max(job.chunks, default=-1) + 1))
    bits = (int(getattr(chunk, how), 16) if chunk else 0 for chunk in chunks)
    return b"".join(part.to_bytes(CHUNK_SIZE // 8, "little") for part in bits)
