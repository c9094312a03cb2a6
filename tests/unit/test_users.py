"""Whose job it is."""

import json

import pytest

from klamm.deduper.intake import read_record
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
