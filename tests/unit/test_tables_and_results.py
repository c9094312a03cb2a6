"""What the cores do with a job's rows, files and results, and what they tell producers."""

import json

import pytest

from klamm.deduper.intake import BadCommand, read_record
from klamm.rescheduler.handlers import results
from klamm.runtime.kafka.clients import MAX_RECORD_BYTES
from klamm_schemas.codec import encode
from klamm_schemas.job import Job
from klamm_schemas.limits import MAX_FILE_BYTES, MAX_TABLE_COMMAND_BYTES
from klamm_schemas.topics import JOB_PROGRESS
from tests.support.stories import Story, order, queue, submit


def read(**job):
    command = {"type": "submit", "job": {"id": "a", "command": "x"} | job}
    return read_record(json.dumps(command, separators=(",", ":")).encode())


def stored_results(story):
    stored = story.stored(JOB_PROGRESS)
    return [json.loads(value)["text"] for key, value in stored.items() if "/result/" in key]


def test_only_the_result_of_a_success_is_kept_and_it_goes_with_its_job():
    step = submit("a", runs={0: [{"exit_code": 1, "result": "bad"}, {"result": "good"}]})
    step["command"]["job"]["backoff_limit"] = 1
    assert stored_results(Story(step, until=100)) == ["good"]
    assert stored_results(Story(step, order("delete", "a", 100))) == []


def test_a_result_past_the_limit_of_its_job_fails_its_attempt(monkeypatch):
    monkeypatch.setattr(results, "MAX_JOB_RESULT_BYTES", 5)
    runs = {"*": [{"result": "four"}] * 2}
    story = Story(submit("a", runs=runs, completions=2, backoff_limit=0), until=100)
    assert story["a"].state == "failed"
    assert "its result is past" in story["a"].message


def test_ten_thousand_rows_of_a_few_cells_fit():
    rows = [{"SAMPLE": f"sample-{n:05}", "RATE": "0.001", "SEED": str(n)} for n in range(10_000)]
    assert read(each=rows).spec.size == 10_000


def test_the_largest_table_fits_a_record_however_it_is_escaped():
    rows = [{"A": "\\" * 4990}] * 100
    assert len(encode(read(each=rows))) < MAX_RECORD_BYTES - 100_000
    assert f"the limit is {MAX_TABLE_COMMAND_BYTES}" in read(each=rows * 2).cause


def test_rows_do_not_lift_the_limit_on_the_rest_of_a_job():
    env = {f"V{number}": "x" * 100_000 for number in range(3)}
    assert "too large" in read(each=[{"A": "1"}], env=env).cause


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"files": {"../a": ""}}, "leads outside"),
        ({"files": {"/etc/a": ""}}, "leads outside"),
        ({"files": {"a/../../b": ""}}, "leads outside"),
        ({"files": {".": ""}}, "cannot name a file"),
        ({"files": {"a": "", "./a": ""}}, "name the same file"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and the folder"),
        ({"files": {"a": "x" * MAX_FILE_BYTES, "b": "x"}}, "a folder that the nodes share"),
        ({"each": []}, "must not be empty"),
        ({"each": [{"A": 1}], "completions": 1}, "completions must be left out"),
        ({"each": [{"A": 1}], "env": {"A": "2"}}, "also set in env"),
    ],
)
def test_bad_files_and_rows_are_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Job.model_validate({"command": "x"} | fields)


def test_a_rejection_keeps_the_labels_that_can_be_read():
    labels = {"team": "a", "nested": {"x": 1}, "long": "x" * 10_000}
    bad = read(labels=labels, priority="high")
    assert isinstance(bad, BadCommand)
    assert bad.labels == {"team": "a"}
    assert read(labels=["team"]).labels == {}


def test_a_rejected_event_has_the_labels_of_its_job():
    step = submit("a", queue="q", priority=9, labels={"team": "a"})
    (event,) = Story(queue("q", max_priority=1), step).of_type("rejected")
    assert event["labels"] == {"team": "a"}


def test_a_duplicate_tells_the_state_of_the_job_that_exists():
    story = Story(submit("a", duration=10), submit("a", at=5), submit("a", at=20))
    told = [(event["state"], event["finished_at"]) for event in story.of_type("duplicate")]
    assert told == [("running", None), ("succeeded", story["a"].finished_at)]
