"""Bounds what a job's labels cost. Each attempt's events hold a copy of them."""

from collections.abc import Mapping

from msgspec import json

from klamm_schemas.limits import MAX_LIVE_ATTEMPTS, MAX_LIVE_LABEL_BYTES

PIPELINE_LABEL = "klamm/pipeline"
"""Its value is the id of the run that the job is part of."""
SCHEDULE_LABEL = "klamm/schedule"


def why_too_heavy(labels: Mapping[str, str], indexes: int, parallelism: int) -> str | None:
    attempts = min(indexes, parallelism, MAX_LIVE_ATTEMPTS)
    size = len(json.encode(labels))
    if size * attempts <= MAX_LIVE_LABEL_BYTES:
        return None
    return (
        f"{size} bytes of labels are copied to the events of {attempts} attempts at once; "
        f"the limit for so many is {MAX_LIVE_LABEL_BYTES // attempts} bytes"
    )
