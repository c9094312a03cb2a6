"""A queue's defaults, its longest timeout, and its limit for each user."""

import pytest
from pydantic import ValidationError

from klamm_schemas.queue import Queue
from tests.support.stories import Story, cpus, define, nodes, order, queue, submit

ROOMY = nodes(cpu=64, memory="64Gi")


def test_defaults_fill_in_only_what_a_job_leaves_out():
    defaults = {"timeout": 50, "resources": {"memory": "1Gi", "cpu": 2}}
    story = Story(
        queue("default", defaults=defaults),
        submit("bare", 1, 100),
        submit("own", 1, 100, timeout=200, resources={"cpu": 1}),
        submit("held", 1, limits={"memory": "100Mi"}),
        nodes=ROOMY,
    )
    assert story["bare"].resources == {"cpu": "2", "memory": "1Gi"}
    assert "50s" in story["bare"].attempts[0].message
    assert (story["own"].resources, story["own"].state) == (
        {"cpu": "1", "memory": "1Gi"},
        "succeeded",
    )
    assert story["held"].resources["memory"] == "100Mi"


def test_a_repeat_is_a_plain_duplicate_though_the_defaults_have_changed():
    story = Story(
        queue("default", defaults={"timeout": 50}),
        submit("a", 1),
        queue("default", 2, defaults={"timeout": 60}),
        submit("a", 3),
    )
    assert [event["spec_differs"] for event in story.of_type("duplicate")] == [False]


def test_max_timeout_refuses_a_longer_one_and_stands_in_for_none():
    story = Story(
        queue("default", max_timeout="1m"), submit("long", 1, timeout=61), submit("none", 1, 500)
    )
    assert story.refusals() == ["timeout 1m1s is above queue default's max_timeout 1m"]
    assert story["none"].attempts[0].ended_at == "2026-01-01T00:01:01.000Z"


def test_neither_an_early_submit_nor_a_move_nor_a_schedule_gets_round_max_timeout():
    schedule = {
        "name": "s",
        "cron": "@daily",
        "job": {"queue": "short", "command": "x", "timeout": 99},
    }
    story = Story(
        submit("early", 0, 500, queue="short", timeout=400),
        submit("moved", 0, 500, suspend=True),
        submit("refused", 0, timeout=400, suspend=True),
        queue("short", 10, max_timeout=60),
        *(order("update", name, 11, queue="short") for name in ("moved", "refused")),
        order("resume", "moved", 12),
        {"at": 13, "command": {"type": "apply_schedule", "schedule": schedule}},
    )
    assert [story[name].state for name in ("early", "moved")] == ["failed", "failed"]
    assert ["max_timeout" in cause for cause in story.refusals()] == [True, True]


@pytest.mark.parametrize("strategy", ["best_effort_fifo", "strict_fifo"])
@pytest.mark.parametrize("has_flavors", [False, True])
def test_a_user_at_the_limit_holds_up_nobody_else(strategy, has_flavors):
    quota = {"flavors": [{"name": "f", "quota": cpus(8)}]} if has_flavors else {"cpu": 8}
    story = Story(
        define("flavor", "f"),
        queue("default", strategy=strategy, max_running_jobs_per_user=2, **quota),
        *(submit(f"ada-{n}", 1, 100, user="ada") for n in range(5)),
        submit("bob", 2, user="bob"),
        *(submit(f"nobody-{n}", 3, 10) for n in range(3)),
        order("explain", "ada-4", 4),
    )
    assert [story.starts(f"ada-{n}")[0] for n in range(5)] == [1, 1, 101, 101, 201]
    assert story.starts("bob") == [2]
    assert [story.starts(f"nobody-{n}")[0] for n in range(3)] == [3, 3, 13]
    (explained,) = story.of_type("explained")
    note = "2 jobs of ada are admitted, and max_running_jobs_per_user is 2"
    assert note in explained["explanation"]["quota"]["notes"]


def test_no_quota_is_reserved_for_a_user_at_the_limit():
    story = Story(
        queue("default", cpu=4, max_running_jobs_per_user=1),
        submit("first", 0, 100, user="ada", timeout=100),
        submit("wide", 1, user="ada", resources={"cpu": 4}),
        submit("other", 90, 1000, user="bob", timeout=1000),
    )
    assert story.starts("other") == [90]


def test_a_limit_that_comes_with_more_quota_binds_the_jobs_that_were_there():
    story = Story(
        queue("default", cpu=1),
        *(submit(f"ada-{n}", 1, 100, user="ada") for n in range(3)),
        queue("default", 10, cpu=8, max_running_jobs_per_user=2),
    )
    assert [story.starts(f"ada-{n}")[0] for n in range(3)] == [1, 10, 101]


def test_the_estimate_of_a_user_at_the_limit_is_the_end_of_their_own_job():
    story = Story(
        queue("default", max_running_jobs_per_user=1),
        submit("bob", 0, 50, user="bob", timeout=50, stop_grace=0),
        submit("first", 0, 600, user="ada", timeout=600, stop_grace=0),
        submit("second", 1, user="ada"),
        order("explain", "second", 2),
    )
    (explained,) = story.of_type("explained")
    assert explained["explanation"]["estimated_start_at"] == "2026-01-01T00:10:00.000Z"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"defaults": {"timeout": "2h"}, "max_timeout": "1h"}, "is longer than max_timeout"),
        ({"defaults": {"resources": {"gpu": 1.5}}}, "a fraction of one device"),
        ({"max_timeout": 0}, "must be more than 0"),
        ({"half_life": 0}, "must be more than 0"),
        ({"budget": {"hours": {}, "per": "day"}}, "at least 1 item"),
    ],
)
def test_limits_that_make_no_sense_are_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Queue.model_validate({"name": "q"} | fields)


def test_a_job_that_is_moved_between_its_attempts_is_held_to_the_new_max_timeout():
    runs = {0: [{"exit_code": 1, "duration": 1}, {}]}
    story = Story(
        queue("short", max_timeout="60s"),
        submit("j", 0, 5000, runs, backoff_limit=1, reschedule={"delay": "60s"}),
        order("update", "j", 10, queue="short"),
    )
    assert "timed out after 60s" in story["j"].attempts[1].message


def test_a_default_timeout_does_not_keep_a_job_from_a_queue_with_a_lower_limit():
    story = Story(
        queue("long", defaults={"timeout": "4h"}, stop_policy="hold"),
        queue("debug", max_timeout="60s"),
        submit("j", 1, 5000, queue="long"),
        order("update", "j", 10, queue="debug"),
    )
    assert "timed out after 60s" in story["j"].attempts[0].message
