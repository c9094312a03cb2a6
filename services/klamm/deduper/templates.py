"""Spares the reading of a submit that differs from an earlier one only in its ids.

Producers often publish one job again and again, and reading it is most of the deduper's work.
"""

from typing import Any

from msgspec.structs import replace

from klamm_schemas.codec import encode
from klamm_schemas.limits import MAX_LABEL_LENGTH
from klamm_schemas.names import as_name, as_text
from klamm_schemas.private.messages import Submission

_MOST_TEMPLATES = 256
_LONGEST_KEY = 4096
_NOT_IN_TEMPLATES = ("depends_on", "each", "kind", "apiVersion")
"""A job may not depend on itself, rows are large, and a manifest has its id elsewhere."""

_templates: dict[bytes, Submission] = {}


def key_of(data: Any) -> bytes | None:
    """All of a submit but its ids. None for any other command, and for a job whose id has a say in
    whether the rest is valid."""
    job = data.get("job") if isinstance(data, dict) else None
    if not (isinstance(job, dict) and "id" in job) or not job.keys().isdisjoint(_NOT_IN_TEMPLATES):
        return None
    try:
        key = encode(data | {"request_id": None, "job": job | {"id": None}})
    except UnicodeError:
        return None
    return key if len(key) <= _LONGEST_KEY and b"$(" not in key else None


def remember(key: bytes, submission: Submission) -> None:
    if len(_templates) >= _MOST_TEMPLATES and key not in _templates:
        _templates.clear()
    _templates[key] = submission


def fill_in(key: bytes, data: Any) -> Submission | None:
    """None if the submit has to be read, which also says what is wrong with an id."""
    if (template := _templates.get(key)) is None:
        return None
    try:
        job_id, request_id = as_name(data["job"]["id"]), data.get("request_id")
        request_id = None if request_id is None else as_text(request_id)
    except ValueError:
        return None
    if len(request_id or "") > MAX_LABEL_LENGTH:
        return None
    # The id is the first field, and no name has a character that JSON would escape.
    rest = template.submitted.removeprefix(f'{{"id":"{template.job_id}"')
    submitted = f'{{"id":"{job_id}"{rest}'
    return replace(template, job_id=job_id, request_id=request_id, submitted=submitted)
