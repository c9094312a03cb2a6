"""Which of an executor's measurements are passed on.

One that cannot be true is dropped and its report is not refused, since the attempts that end in
that report would otherwise never end.
"""

from klamm_schemas.codec import encode
from klamm_schemas.private.leases import AttemptSample
from klamm_schemas.status import AttemptUsage

_TOO_LARGE = 2**63
_MOST_SAMPLE_BYTES = 3 * 1024 * 1024
"""An executor's samples share one record."""


def believable_usage(usage: AttemptUsage | None) -> AttemptUsage | None:
    if usage and _are_amounts(usage.cpu_seconds, usage.max_memory_bytes):
        return usage
    return None


def believable_samples(samples: list[AttemptSample]) -> list[AttemptSample]:
    kept, size = [], 0
    for sample in filter(_is_believable, samples):
        size += len(encode(sample))
        if size > _MOST_SAMPLE_BYTES:
            break
        kept.append(sample)
    return kept


def _is_believable(sample: AttemptSample) -> bool:
    fraction = sample.progress.fraction if sample.progress else None
    return (
        sample.usage == believable_usage(sample.usage)
        and _are_amounts(sample.cpu or 0, sample.memory_bytes or 0)
        and 0 <= (fraction or 0) <= 1
    )


def _are_amounts(*numbers: float) -> bool:
    return all(0 <= number < _TOO_LARGE for number in numbers)
