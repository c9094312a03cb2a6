"""Keeps what attempts leave behind: their results, and what they used."""

from msgspec.structs import replace

from klamm.rescheduler.state.job import Job
from klamm.runtime.core import Batch
from klamm_schemas.limits import MAX_JOB_RESULT_BYTES, MAX_JOB_RESULTS
from klamm_schemas.private.messages import Ended
from klamm_schemas.private.progress import JobRecord, ResultRecord
from klamm_schemas.status import AttemptUsage


def add_usage(record: JobRecord, usage: AttemptUsage) -> None:
    if so_far := record.usage:
        usage = AttemptUsage(
            cpu_seconds=round(so_far.cpu_seconds + usage.cpu_seconds, 3),
            max_memory_bytes=max(so_far.max_memory_bytes, usage.max_memory_bytes),
        )
    record.usage = usage


def store(job: Job, ended: Ended, batch: Batch) -> Ended:
    """Takes the end of an attempt that succeeded. Returns it as a failure if its result cannot be
    kept, since a table that lacks a result must not look complete."""
    record = job.record
    may_replace_one = job.spec.needs.gang > 0 and ended.number > 1 and record.result_count > 0
    if ended.result is None and not may_replace_one:
        return ended
    size = record.result_bytes + len((ended.result or "").encode())
    if record.result_count >= MAX_JOB_RESULTS or size > MAX_JOB_RESULT_BYTES:
        limits = f"{MAX_JOB_RESULTS} results and {MAX_JOB_RESULT_BYTES} bytes"
        return replace(ended, state="failed", message=f"its result is past a job's {limits}")
    result = ResultRecord(index=ended.index, text=ended.result)
    batch.put(_key(record, record.result_count), result)
    record.result_count += 1
    record.result_bytes = size
    return ended


def delete_all(record: JobRecord, batch: Batch) -> None:
    for number in range(record.result_count):
        batch.delete(_key(record, number))


def _key(record: JobRecord, number: int) -> str:
    return f"{record.uid}/result/{number}"
