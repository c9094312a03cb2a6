"""Reads a job's hash, whose fields are its records from `job-progress`.

In a compressed view, `job` and `plan` are compressed. `plan` then also has the submitted job, on a
second line, since the two are mostly the same text. A view may hold jobs of both forms.
"""

from collections.abc import Mapping

from klamm.compression import compress, compress_quickly, decompress
from klamm_schemas.codec import decode
from klamm_schemas.private.progress import JobRecord, StoredJob, SubmittedJob
from klamm_schemas.private.spec import JobSpec

_LONGEST_JOINED = 16 * 1024
"""Every list reads `plan`, and must not pay for a large submitted job."""


def compressed(fields: Mapping[str, bytes]) -> dict[str, bytes]:
    """Takes any of `job`, `plan` and `spec`."""
    fields = dict(fields)
    if "plan" in fields and 0 < len(fields.get("spec", b"")) <= _LONGEST_JOINED:
        fields["plan"] += b"\n" + fields.pop("spec")
    return {
        name: compress_quickly(value) if name == "job" else compress(value)
        for name, value in fields.items()
    }


def plan_in(value: bytes) -> bytes:
    return decompress(value).partition(b"\n")[0]


def record_of(value: bytes) -> JobRecord:
    return decode(JobRecord, decompress(value))


def spec_of(value: bytes) -> JobSpec:
    return decode(JobSpec, plan_in(value))


def stored_job(fields: Mapping[bytes, bytes]) -> StoredJob:
    parts = {name.decode(): value for name, value in fields.items()}
    return StoredJob.read(parts | {"job": decompress(parts["job"]), "plan": plan_in(parts["plan"])})


def submitted_job(fields: Mapping[bytes, bytes]) -> str:
    # Of a `plan` this is the second line, and of a `spec` the only one.
    _, _, line = decompress(fields.get(b"spec") or fields[b"plan"]).rpartition(b"\n")
    return decode(SubmittedJob, line).job
