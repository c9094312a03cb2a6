import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from klamm.deduper import templates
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


@pytest.mark.parametrize("job_id", ["b", "naïve", 7, "", "a b", "x" * 300, None, ["b"], "\ud800"])
@pytest.mark.parametrize("request_id", [None, "r", 7, "r" * 2000, {}])
def test_a_submit_that_repeats_a_job_is_read_as_if_it_came_first(job_id, request_id, monkeypatch):
    def record(job_id, request_id):
        job = {"command": ["echo", "a"], "labels": {"of": "a"}, "id": job_id, "timeout": "1h"}
        return json.dumps({"type": "submit", "job": job, "request_id": request_id}).encode()

    monkeypatch.setattr(templates, "_templates", {})
    alone = read_record(record(job_id, request_id))
    templates._templates.clear()
    read_record(record("a", "first"))
    assert templates._templates
    assert read_record(record(job_id, request_id)) == alone
