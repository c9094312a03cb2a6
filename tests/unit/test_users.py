"""Whose job it is."""

import json
from random import Random

import pytest

from klamm.client.login import login_name
from klamm.deduper.intake import read_record
from klamm.local.cores import cores
from klamm.runtime.core import DEDUPER, Clock
from klamm.runtime.memory import MemoryBus
from klamm.view.memory import MemoryView
from klamm_schemas.codec import decode
from klamm_schemas.headers import USER
from klamm_schemas.private.records import BACKLOG_KEY, Bundle
from klamm_schemas.topics import COMMANDS, JOB_EXISTENCE
from tests.support.stories import Story, submit


def record(**job):
    return json.dumps({"type": "submit", "job": {"id": "a", "command": "x", **job}}).encode()


def test_a_status_names_the_user():
    story = Story(submit("a", user="ada"), submit("b"), submit("c", user=17))
    assert [story[job_id].user for job_id in "abc"] == ["ada", None, "17"]


@pytest.mark.parametrize("first", [None, "ada"])
def test_the_same_job_from_another_user_is_a_plain_duplicate(first):
    story = Story(submit("a", user=first), submit("a", at=5, user="grace"))
    assert [event["spec_differs"] for event in story.of_type("duplicate")] == [False]
    assert story["a"].user == first


def test_the_job_that_is_kept_for_a_rerun_has_no_field_that_the_release_refuses():
    submission = read_record(record(user="ada"))
    assert submission.user == "ada"
    assert json.loads(submission.submitted) == {"id": "a", "command": "x"}


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (" ", "user: is empty"),
        ("a" * 201, "user: is 201 characters long; the limit is 200"),
        ("a\nb", "user: holds a character that cannot be printed"),
        (["ada"], "user: must be text, not a list"),
    ],
)
def test_a_bad_user_is_refused(user, cause):
    assert cause in read_record(record(user=user)).cause


def test_a_header_gives_the_user_of_a_job_that_names_none():
    headers = [("trace", b"\xff"), (USER, "zoë".encode())]
    assert read_record(record(), headers).user == "zoë"
    assert read_record(record(user="ada"), headers).user == "ada"
    assert read_record(record(), [(USER, None)]).user is None


@pytest.mark.parametrize(
    ("value", "cause"), [(b"\xff", "is not UTF-8"), (b"a" * 201, "is 201 characters long")]
)
def test_a_bad_header_is_refused_with_an_answer_to_its_sender(value, cause):
    bad = read_record(record(), [(USER, value)])
    assert bad.job_id == "a"
    assert bad.cause.startswith(f"the header klamm-user {cause}")


def test_the_header_survives_the_backlog_and_a_restore():
    bus, clock = MemoryBus(cores(), Random(0)), Clock(10**6, 0, 0)
    view = MemoryView(bus, lambda event: None)
    records = [(b"%d" % n, record(id=n, suspend=True)) for n in range(700)]
    bus.append({(COMMANDS.name, 0): records}, [(USER, b"ada"), ("trace", b"secret")])
    bus.step(bus.partitions[DEDUPER, 0], clock)
    stored = bus.stored[JOB_EXISTENCE.name, 0]
    bundle = decode(Bundle, next(v for key, v in stored.items() if key.startswith(BACKLOG_KEY)))
    assert bundle.commands[0].headers == ((USER, b"ada"),)
    bus.restore(DEDUPER, 0)
    while bus.step_all(clock):
        pass
    assert [job.user for job in view.statuses()] == ["ada"] * 700


def test_an_account_with_no_usable_name_has_no_default(monkeypatch):
    monkeypatch.setenv("LOGNAME", "a\nb")
    assert login_name() is None
    monkeypatch.setattr("getpass.getuser", lambda: {}["no such uid"])
    assert login_name() is None
