"""A job that only waits, as the JSON of its `JobRecord` and its `JobSpec` on two lines."""

from msgspec.structs import replace

from klamm.compression import compress, decompress
from klamm.model.job_head import JobHead
from klamm.rescheduler.state.job import Job
from klamm_schemas.codec import decode, encode
from klamm_schemas.private.progress import JobRecord, Outcome, StoredJob
from klamm_schemas.private.spec import JobSpec

Records = bytes | tuple[bytes, bytes]
"""Compressed, or just as a restore has read them, since that is in a hurry."""


class Head(JobHead):
    """What a restore must know of a `JobRecord` at once."""

    outcome: Outcome | None = None
    awaiting: tuple[str, ...] = ()
    awaited_class: str | None = None
    run_times_ms: tuple[int, ...] = ()

    @property
    def only_waits(self) -> bool:
        return not (self.outcome or self.awaiting or self.awaited_class or self.run_times_ms)


def of_job(job: Job) -> bytes:
    return compress(encode(job.record) + b"\n" + encode(replace(job.spec, labels=job.labels)))


def to_job(records: Records) -> Job:
    record, spec = decompress(records).split(b"\n") if isinstance(records, bytes) else records
    return Job.restore(StoredJob(decode(JobRecord, record), decode(JobSpec, spec)))
