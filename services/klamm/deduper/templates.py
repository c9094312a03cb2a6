"""Spares the reading of a submit that differs from an earlier one only in its own text.

That is its ids, its command, and the values of its labels and its variables. Producers publish
thousands of jobs that are alike in all else, and reading them is most of the deduper's work.
"""

from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from klamm_schemas.codec import decode, encode
from klamm_schemas.job import as_command
from klamm_schemas.labels import why_too_heavy
from klamm_schemas.limits import MAX_LABEL_LENGTH
from klamm_schemas.names import as_name, as_text
from klamm_schemas.private.messages import Submission
from klamm_schemas.private.spec import Launch

_MOST_TEMPLATES = 256
_LARGEST_BYTES = 8192
_NOT_IN_TEMPLATES = ("depends_on", "each", "templated", "kind", "apiVersion")
"""With the first three, a job's own text has a say in whether the rest is valid. A manifest has its
fields elsewhere."""


class Parts(Struct, gc=False):
    """A submit, taken apart. Its own text is valid."""

    shared: bytes
    """All else, with the names of its labels and its variables."""
    job_id: str
    request_id: str | None
    fields: dict[str, Any]
    """Those that it has of `labels`, `env` and `command`."""


class _Template(Struct, gc=False):
    submission: Submission
    fields: dict[str, Any]
    launch: Launch
    submitted: dict[str, Raw]


_templates: dict[bytes, _Template | None] = {}
"""By what is shared. None after the first such submit, since many never have a second."""


def parts_of(data: Any, size_bytes: int) -> Parts | None:
    """None if it has to be read, which also says what is wrong with it."""
    job = data.get("job") if isinstance(data, dict) else None
    if not isinstance(job, dict) or size_bytes > _LARGEST_BYTES:
        return None
    if not job.keys().isdisjoint(_NOT_IN_TEMPLATES):
        return None
    shared, fields = job | {"id": None}, dict[str, Any]()
    try:
        for name in ("labels", "env"):
            if isinstance(pairs := job.get(name), dict):
                fields[name] = dict(zip(pairs, map(as_text, pairs.values()), strict=True))
                shared[name] = dict.fromkeys(pairs)
        if "command" in job:
            fields["command"], shared["command"] = as_command(job["command"]), True
        request_id = None if data.get("request_id") is None else as_text(data["request_id"])
        short_texts = (request_id or "", *fields.get("labels", {}).values())
        has_references = "$(" in "".join(fields.get("command") or map(str, job.get("args") or ()))
        if has_references or max(map(len, short_texts)) > MAX_LABEL_LENGTH:
            return None
        key = encode(data | {"request_id": None, "job": shared})
        return Parts(key, as_name(job.get("id")), request_id, fields)
    except (ValueError, TypeError):
        return None


def remember(parts: Parts, submission: Submission) -> None:
    if parts.shared in _templates:
        launch = decode(Launch, submission.spec.launch)
        submitted = decode(dict[str, Raw], submission.submitted)
        _templates[parts.shared] = _Template(submission, parts.fields, launch, submitted)
        return
    if len(_templates) >= _MOST_TEMPLATES:
        _templates.clear()
    _templates[parts.shared] = None


def fill_in(parts: Parts) -> Submission | None:
    if (template := _templates.get(parts.shared)) is None:
        return None
    submission, spec, fields = template.submission, template.submission.spec, parts.fields
    if fields != template.fields:
        labels = dict(sorted(fields.get("labels", {}).items()))
        if spec.size > 1 and why_too_heavy(labels, spec.size, submission.parallelism):
            return None
        env = dict(sorted(fields.get("env", {}).items()))
        launch = replace(template.launch, command=fields.get("command"), env=env)
        spec = replace(spec, labels=labels, launch=encode(launch).decode())
    submitted = encode({**template.submitted, "id": parts.job_id, **fields}).decode()
    return replace(
        submission, job_id=parts.job_id, request_id=parts.request_id, spec=spec, submitted=submitted
    )
