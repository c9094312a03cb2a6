"""One table of results for a job and its reruns.

Each rerun of failed indexes names the first job of its chain, and keeps that job's index numbers
and variables. So any job of a chain leads to the others, whichever of them have been deleted.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from klamm.view.index_map import bitmap_of
from klamm_schemas.codec import decode
from klamm_schemas.index_sets import format_index_set, intervals_of
from klamm_schemas.matrix import combination
from klamm_schemas.private.progress import CHUNK_SIZE, StoredJob, selection_of
from klamm_schemas.status import IndexResult, JobResults


class _Variables(Struct):
    """The part of a job as submitted that differs between its indexes."""

    matrix: dict[str, list[str]] | None = None
    each: list[dict[str, str]] | None = None


class Chain:
    def __init__(self, jobs: Sequence[StoredJob], submitted: str) -> None:
        """`jobs` are those of the chain that exist, and `submitted` is any of them as JSON."""
        self._jobs = sorted(jobs, key=lambda job: job.record.arrival)
        self._variables = decode(_Variables, submitted)

    def succeeded(self, start: int) -> Iterator[tuple[int, str]]:
        """Each index from `start` on, with the uid of the latest job in which it succeeded."""
        numbers = {number for job in self._jobs for number in job.chunks}
        for number in sorted(n for n in numbers if n >= start // CHUNK_SIZE):
            uids: dict[int, str] = {}
            for job in self._jobs:
                for first, last in intervals_of(_succeeded(job, number), number * CHUNK_SIZE):
                    uids |= dict.fromkeys(range(max(first, start), last + 1), job.record.uid)
            yield from sorted(uids.items())

    def row(self, index: int, result: str | None) -> IndexResult:
        each, matrix = self._variables.each, self._variables.matrix
        env = each[index] if each else combination(matrix or {}, index)
        return IndexResult(index=index, env=env, result=result)

    def table(self, rows: list[IndexResult], start: int, following: int | None) -> JobResults:
        """The set of missing indexes can take megabytes, so only the first page has it."""
        oldest = self._jobs[0]
        has_first = oldest.record.rerun_of is None
        wanted = _selected(oldest) if has_first else (1 << oldest.spec.completions) - 1
        missing = wanted
        for job in self._jobs:
            missing &= ~_all_succeeded(job)
        # A rerun leaves out only the indexes that had succeeded before it.
        has_lost_some = any(missing & ~_selected(job) for job in self._jobs)
        return JobResults(
            results=rows,
            jobs=[job.record.job_id for job in self._jobs],
            finished=all(job.record.finished_at_ms is not None for job in self._jobs),
            has_deleted_jobs=has_lost_some or not has_first,
            missing=missing.bit_count(),
            missing_indexes="" if start else format_index_set(intervals_of(missing)),
            next=following,
        )


def _selected(job: StoredJob) -> int:
    selection = selection_of(job.spec)
    return selection.bits if selection else (1 << job.spec.completions) - 1


def _succeeded(job: StoredJob, number: int) -> int:
    chunk = job.chunks.get(number)
    return int(chunk.succeeded, 16) if chunk else 0


def _all_succeeded(job: StoredJob) -> int:
    return int.from_bytes(bitmap_of(job, "succeeded"), "little")
