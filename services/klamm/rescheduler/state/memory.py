"""How much memory a job with `memory_after_oom` asks for.

A job has one set of needs at a time, since its quota and its place in a queue depend on that. So it
runs in rounds: an index that ran out of memory waits until the others are done or have run out too,
and then those that are left all ask for more.
"""

from msgspec.structs import replace

from klamm_schemas.codec import decode, encode_changes
from klamm_schemas.private.progress import JobRecord
from klamm_schemas.private.spec import Amounts, JobSpec, Launch, MemoryGrowth


def next_request_milli(record: JobRecord, growth: MemoryGrowth) -> int | None:
    """None once an attempt may use the most that the job allows."""
    request_milli = record.memory_milli or growth.first_request_milli
    if _limit_milli(request_milli, growth) >= growth.max_milli:
        return None
    return min(_in_whole_bytes(request_milli * growth.factor), growth.max_milli)


def grown(spec: JobSpec, request_milli: int) -> JobSpec:
    growth = spec.rules.memory_growth
    if growth is None:
        return spec
    launch = decode(Launch, spec.launch)
    limits = _with_memory(launch.limits_milli, _limit_milli(request_milli, growth))
    requests = _with_memory(spec.needs.resources_milli, request_milli)
    return replace(
        spec,
        needs=replace(spec.needs, resources_milli=requests),
        launch=encode_changes(replace(launch, limits_milli=limits)).decode(),
    )


def _limit_milli(request_milli: int, growth: MemoryGrowth) -> int:
    """The limit keeps its ratio to the request."""
    limit_milli = request_milli * growth.first_limit_milli // growth.first_request_milli
    return min(_in_whole_bytes(limit_milli), growth.max_milli)


def _in_whole_bytes(milli: float) -> int:
    """Rounds up, so that even the smallest request grows."""
    return -(-round(milli) // 1000) * 1000


def _with_memory(amounts: Amounts, milli: int) -> Amounts:
    return tuple((name, milli if name == "memory" else own) for name, own in amounts)
