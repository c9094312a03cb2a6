"""A job's indexes by state, in a number of cells that does not grow with the job."""

import math
from collections.abc import Iterable
from typing import Literal

from klamm_schemas.private.progress import CHUNK_SIZE, StoredJob, selection_of
from klamm_schemas.status import IndexMap


def index_map_of(job: StoredJob, most_cells: int) -> IndexMap:
    size = job.spec.completions
    per_cell = max(1, math.ceil(size / most_cells))
    starts = range(0, size, per_cell)

    def of_bitmap(bitmap: bytes) -> list[int]:
        # A slice for each cell, since shifting the whole would copy it each time.
        parts = ((bitmap[start // 8 : (start + per_cell) // 8 + 1], start % 8) for start in starts)
        mask = (1 << per_cell) - 1
        return [(int.from_bytes(part, "little") >> skip & mask).bit_count() for part, skip in parts]

    def of_indexes(indexes: Iterable[int]) -> list[int]:
        counts = [0] * len(starts)
        for index in indexes:
            counts[index // per_cell] += 1
        return counts

    is_over = job.record.finished_at_ms is not None
    due = (index for index, record in job.indexes.items() if record.phase == "backing_off")
    known = {
        "succeeded": of_bitmap(bitmap_of(job, "succeeded")),
        "failed": of_bitmap(bitmap_of(job, "failed")),
        "live": of_indexes(index for index, _ in job.live_attempts()),
        "backing_off": of_indexes(() if is_over else due),
    }
    if selection := selection_of(job.spec):
        wanted = of_bitmap(selection.bits.to_bytes(size // 8 + 1, "little"))
    else:
        wanted = [min(per_cell, size - start) for start in starts]
    waiting = [count - sum(rest) for count, *rest in zip(wanted, *known.values(), strict=True)]
    return IndexMap(size=size, per_cell=per_cell, waiting=waiting, **known)


def bitmap_of(job: StoredJob, how: Literal["succeeded", "failed"]) -> bytes:
    chunks = (job.chunks.get(number) for number in range(max(job.chunks, default=-1) + 1))
    bits = (int(getattr(chunk, how), 16) if chunk else 0 for chunk in chunks)
    return b"".join(part.to_bytes(CHUNK_SIZE // 8, "little") for part in bits)
