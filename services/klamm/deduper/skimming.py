"""Tells whose a command is without checking it. Nothing here raises, whatever the record holds."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from klamm_schemas.json_text import read_json
from klamm_schemas.kubernetes import QUEUE_LABEL
from klamm_schemas.limits import MAX_DEPENDENCIES, MAX_LABEL_LENGTH, MAX_LABELS
from klamm_schemas.names import as_text
from klamm_schemas.private.records import WaitingCommand

_DEPENDENCIES = re.compile(rb'"depends_on"\s*:\s*\[([^\]]*)')


class Skimmed(NamedTuple):
    subject: bytes
    """Commands with one subject keep their order. It is the key, or else the job's id."""
    data: Any
    """None if the value cannot be read."""


def skim(command: WaitingCommand) -> Skimmed:
    # Where order rests on the value, it is read as it will be when the command is carried out.
    read = msgspec.json.decode if command.key else read_json
    try:
        data = read(command.value or b"")
    except (ValueError, msgspec.DecodeError, RecursionError):
        data = None
    return Skimmed(command.key or (job_id_of(data) or "").encode(), data)


def lane_of(data: Any) -> str:
    """Only fairness rests on this, so a guess will do. All that is no submit shares a lane."""
    job = _field(data, "job")
    if job is None:
        return ""
    metadata = _field(job, "metadata")
    if metadata is None:
        return f"/{short_text(job, 'queue') or 'default'}"
    queue = short_text(_field(metadata, "labels"), QUEUE_LABEL) or "default"
    return f"{short_text(metadata, 'namespace') or ''}/{queue}"


def weight_of(value: bytes | None) -> int:
    """How many ordinary commands it is worth: a dependency costs the rescheduler nearly as much as
    a job does. This too is only for fairness."""
    if not value or not (found := _DEPENDENCIES.search(value)):
        return 1
    return 1 + min(found[1].count(b","), MAX_DEPENDENCIES)


def job_id_of(data: Any) -> str | None:
    job = _field(data, "job")
    metadata = _field(job, "metadata")
    job_id = short_text(job, "id") or short_text(data, "id") or short_text(metadata, "name")
    if job_id and (namespace := short_text(metadata, "namespace")) not in (None, "default"):
        return f"{namespace}.{job_id}"
    return job_id


def labels_of(data: Any) -> dict[str, str]:
    """Those of a job's labels that are valid, whatever else is wrong with it."""
    job = _field(data, "job")
    written = _field(job, "labels") or _field(_field(job, "metadata"), "labels")
    labels = {}
    for name, value in islice(written.items() if isinstance(written, dict) else (), MAX_LABELS):
        with suppress(ValueError):
            if len(name) <= MAX_LABEL_LENGTH and len(text := as_text(value)) <= MAX_LABEL_LENGTH:
                labels[as_text(name)] = text
    return labels


def short_text(data: Any, name: str) -> str | None:
    value = _field(data, name)
    try:
        return None if value is None else as_text(value)[:MAX_LABEL_LENGTH]
    except ValueError:
        return None


def _field(data: Any, name: str) -> Any:
    return data.get(name) if isinstance(data, dict) else None
