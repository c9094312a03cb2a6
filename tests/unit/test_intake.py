import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from klamm.deduper import intake, templates
from klamm.deduper.intake import BadCommand, read_record
from klamm_schemas.codec import encode
from klamm_schemas.job import Job


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "has no value"),
        (b"", "is not JSON"),
        (b"{} {}", "is not JSON"),
        (b"\xff", "is not UTF-8"),
        (b"null", "must be an object"),
        (b"[" * 100_000, "levels deep"),
        (b'{"type": "cancle", "id": "a"}', "did you mean 'cancel'?"),
        (b'{"type": "submit", "job": {"command": "x"}}', "job.id: is required"),
        (b'{"type": "submit", "job": {"id": "\\ud800", "command": "x"}}', "broken Unicode"),
        (b'{"type": "update", "id": "a"}', "an update needs"),
        (b'{"type": "cancel", "id": "a", "version": 2}', "version: must be"),
        (b'{"type": "cancel", "id": ' + b"9" * 5000 + b"}", "4300 digits"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_has_a_cause(value, cause):
    assert cause in read_record(value).cause


def test_a_bad_command_is_traced_to_its_sender():
    command = {"type": "submit", "request_id": "r", "job": {"id": "a", "command": "x" * 300_000}}
    bad = read_record(json.dumps(command).encode())
    assert (bad.job_id, bad.request_id, "too large" in bad.cause) == ("a", "r", True)


texts = st.text(st.characters(), max_size=5) | st.sampled_from(["\ud800", "1", "1s", "cpu", "0-3"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)
)


@given(st.dictionaries(st.sampled_from(list(Job.model_fields)) | texts, anything, max_size=2))
def test_any_job_is_either_refused_or_can_be_passed_on(fields):
    command = {"type": "submit", "job": {"id": "a", "command": "x", **fields}}
    result = read_record(json.dumps(command).encode())
    assert json.loads(encode(result))["cause" if isinstance(result, BadCommand) else "plan"]


_TEXTS = st.text(max_size=8) | st.sampled_from(
    ["a b", "\0", "\ud800", "$(KLAMM_JOB_ID)" * 400, "$(", "x" * 500, "x" * 2000]
)
_VALUES = _TEXTS | st.sampled_from([7, 1.5, True, None, [], {}])
_SHARED = st.sampled_from(
    [
        {},
        {"timeout": "1h", "stop_grace": "30s", "resources": {"cpu": 1, "memory": "1Gi"}},
        {"completions": 100_000, "parallelism": 10_000, "user": "ada", "secrets": ["KEY"]},
        {"image": "i", "stop_grace": 5, "pod": {"labels": {"a": "b"}, "spec": {"hostname": "h"}}},
        {"matrix": {"RATE": [0.1, 1]}, "memory_after_oom": None, "files": {"a": "$(b)"}},
    ]
)


def _submit(shared, job_id="a", request_id="r", label="a", variable="a", command="a"):
    own = {"env": {"Z": variable, "A": "b"}, "labels": {"of": label, "by": "b"}, "command": command}
    job = own | {"id": job_id} | shared
    return json.dumps({"type": "submit", "job": job, "request_id": request_id}).encode()


@settings(max_examples=400)
@given(
    _SHARED,
    st.fixed_dictionaries(
        {},
        optional=dict.fromkeys(("job_id", "request_id", "label", "variable"), _VALUES)
        | {"command": _VALUES | st.lists(_VALUES, max_size=3)},
    ),
)
def test_a_submit_that_is_like_earlier_ones_is_read_as_if_it_came_first(shared, own):
    templates._templates.clear()
    alone = read_record(_submit(shared, **own))
    templates._templates.clear()
    for job_id in ("first", "second"):
        read_record(_submit(shared, job_id))
    assert all(templates._templates.values())
    assert read_record(_submit(shared, **own)) == alone


def test_submits_that_differ_only_in_their_own_text_are_not_validated_again(monkeypatch):
    for job_id in ("first", "second"):
        read_record(_submit({}, job_id))
    monkeypatch.delattr(intake, "read_command")
    third = read_record(_submit({}, "third", label="c", variable=3, command=["echo", "d"]))
    assert third.spec.labels == {"by": "b", "of": "c"}
    assert json.loads(third.spec.launch) == {"command": ["echo", "d"], "env": {"A": "b", "Z": "3"}}
