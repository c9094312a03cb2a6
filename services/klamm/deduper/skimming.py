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
    lane: str | None
    """Only fairness rests on this, so a guess will do. None if the value cannot be read."""


class _Metadata(msgspec.Struct):
    namespace: Any = None
    labels: Any = None


class _Job(msgspec.Struct):
    queue: Any = None
    metadata: _Metadata | None = None


class _Command(msgspec.Struct):
    job: _Job | None = None


_read_command = msgspec.json.Decoder(_Command).decode


def skim(command: WaitingCommand) -> Skimmed:
    subject = command.key or b""
    try:
        if subject:
            return Skimmed(subject, _lane_of(_read_command(command.value or b"").job))
        # Where order rests on the value, it is read as it will be when the command is carried out.
        data = read_json(command.value or b"")
        subject = (job_id_of(data) or "").encode()
        return Skimmed(subject, _lane_of(msgspec.convert(data, _Command).job))
    except msgspec.ValidationError:
        return Skimmed(subject, "")
    except (ValueError, msgspec.DecodeError, RecursionError):
        return Skimmed(subject, None)


def _lane_of(job: _Job | None) -> str:
    """All that is no submit shares a lane."""
    if job is None:
        return ""
    if job.metadata is None:
        return f"/{_short(job.queue) or 'default'}"
    queue = short_text(job.metadata.labels, QUEUE_LABEL) or "default"
    return f"{_short(job.metadata.namespace) or ''}/{queue}"


def weight_of(value: bytes | None) -> int:
    """How many ordinary commands it is worth: a dependency costs the rescheduler nearly as much as
    a job does. This too is only for fairness."""
    if not (value and b'"depends_on"' in value) or not (found := _DEPENDENCIES.search(value)):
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
    return _short(_field(data, name))


def _short(value: Any) -> str | None:
    try:
        return None if value is None else as_text(value)[:MAX_LABEL_LENGTH]
    except ValueError:
        return None


def _field(data: Any, name: str) -> Any:
    return data.get(name) if isinstance(data, dict) else None
