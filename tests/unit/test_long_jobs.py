"""Jobs that run out of memory, reach their timeout or hang, and have a rule for it."""

import pytest

from klamm_schemas.job import Job
from tests.support.stories import Story, nodes, order, queue, submit

GI = 1024**3
BIG_NODE = nodes(cpu=8, memory="64Gi")
GROWING = {"resources": {"memory": "1Gi"}, "memory_after_oom": {"max": "6Gi"}}
RESUMING = {"timeout": 10, "on_timeout": "requeue", "active_deadline": 100}


def peaks(story, index=0):
    ends = [end for end in story.of_type("attempt_ended") if end["index"] == index]
    return [end["usage"]["max_memory_bytes"] / GI for end in ends]


def test_an_index_asks_for_more_memory_until_it_fits_and_that_costs_no_retry():
    story = Story(submit("a", backoff_limit=0, **GROWING) | {"memory": "3Gi"}, nodes=BIG_NODE)
    assert (story["a"].state, story["a"].failed) == ("succeeded", 0)
    assert peaks(story) == [1, 2, 3]
    assert story["a"].attempts[0].message.endswith("its next attempt asks for 2Gi")


def test_at_the_most_memory_a_failure_counts_as_any_other():
    story = Story(submit("a", backoff_limit=1, **GROWING) | {"memory": "9Gi"}, nodes=BIG_NODE)
    assert (story["a"].reason, story["a"].failed) == ("BackoffLimitExceeded", 2)
    assert peaks(story) == [1, 2, 4, 6, 6]


def test_a_limit_above_the_request_grows_with_it():
    step = submit("a", limits={"memory": "2Gi"}, **GROWING) | {"memory": "5Gi"}
    assert peaks(Story(step, nodes=BIG_NODE)) == [2, 4, 5]


def test_only_the_indexes_that_ran_out_get_more():
    runs = {0: [{"memory": "2Gi"}] * 2}
    step = submit("a", runs=runs, completions=5, parallelism=4, **GROWING)
    story = Story(step, nodes=nodes(cpu=8, memory="2Gi"))
    assert story["a"].state == "succeeded"
    assert sorted(story.starts("a")) == [0, 0, 1, 1, 2, 3]


def test_more_memory_needs_more_quota():
    limited = queue("q", quota={"cpu": {"nominal": 8}, "memory": {"nominal": "2Gi"}})
    other = submit("other", duration=30, queue="q", resources={"memory": "1Gi"})
    step = submit("a", queue="q", **GROWING) | {"memory": "2Gi"}
    assert Story(limited, other, step, nodes=BIG_NODE).starts("a") == [0, 30]


def test_a_gang_grows_as_a_whole():
    runs = {1: [{"memory": "2Gi", "duration": 1}] * 2}
    step = submit("a", duration=5, runs=runs, completions=2, gang=True, backoff_limit=0, **GROWING)
    story = Story(step, nodes=BIG_NODE)
    assert story["a"].state == "succeeded"
    assert sorted(story.starts("a")) == [0, 0, 1, 1]


def test_a_job_that_was_cancelled_does_not_grow():
    runs = {0: [{"memory": "2Gi", "duration": 1}]}
    step = submit("a", duration=50, runs=runs, completions=2, **GROWING)
    story = Story(step, order("cancel", "a", 5), nodes=BIG_NODE)
    assert (story["a"].state, len(story["a"].attempts)) == ("cancelled", 2)


def test_a_timeout_requeues_at_once_and_costs_no_retry():
    runs = {0: [{"duration": 99}, {"duration": 99}]}
    story = Story(submit("a", runs=runs, backoff_limit=0, **RESUMING))
    assert (story["a"].state, story["a"].failed) == ("succeeded", 0)
    assert story.states("a") == ["stopped", "stopped", "succeeded"]
    assert story.starts("a") == [0, 10, 20]


def test_the_deadline_ends_a_job_that_always_times_out():
    story = Story(submit("a", duration=99, **RESUMING))
    assert story["a"].reason == "DeadlineExceeded"


def test_a_requeued_job_gives_its_slot_to_one_that_ranks_higher():
    long = submit("long", runs={0: [{"duration": 99}]}, queue="q", **RESUMING)
    story = Story(queue("q", cpu=1), long, submit("urgent", at=5, queue="q", priority=1))
    assert (story.starts("urgent"), story.starts("long")) == ([10], [0, 11])


def test_a_gang_is_requeued_as_a_whole():
    runs = {0: [{"duration": 99}]}
    story = Story(submit("a", runs=runs, completions=2, gang=True, backoff_limit=0, **RESUMING))
    assert story["a"].state == "succeeded"
    assert sorted(story.starts("a")) == [0, 0, 10, 10]


def test_a_silent_attempt_fails_at_its_stall_timeout_although_timeouts_requeue():
    runs = {0: [{"silent": True}]}
    story = Story(submit("a", duration=8, runs=runs, stall_timeout=3, backoff_limit=0, **RESUMING))
    assert story["a"].state == "failed"
    assert "no output and no progress" in story["a"].message


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"on_timeout": "requeue"}, "needs a timeout"),
        ({"on_timeout": "requeue", "timeout": 5}, "needs an active_deadline"),
        ({"stall_timeout": 0}, "must be more than 0"),
        ({"memory_after_oom": {"max": "1Gi"}}, "needs resources.memory"),
        (GROWING | {"limits": {}}, "needs limits.memory"),
        (GROWING | {"resources": {"memory": "6Gi"}}, "more than the first attempt's memory"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Job.model_validate({"command": "x"} | fields)
