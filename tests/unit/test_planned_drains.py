"""Until its drain, a node takes only the attempts that are sure to end in time."""

import pytest
from pydantic import ValidationError

from klamm.local.scripted import START_MS
from klamm.scheduler.handlers import executors
from klamm.view.catalog import Catalog
from klamm_schemas.commands import read_command
from klamm_schemas.durations import format_instant
from tests.support.stories import Story, exits, nodes, order, queue, submit

NOON = format_instant(START_MS + 1000_000)


def drain(at=0, verb="drain", **fields):
    planned = {"at": NOON, "reason": "new switch"} if verb == "drain" else {}
    which = {} if "labels" in fields else {"node": "n-0"}
    return {"at": at, "command": {"type": verb, **which, **planned, **fields}}


def test_only_a_job_whose_timeout_and_grace_end_in_time_starts():
    story = Story(
        drain(),
        submit("fits", 100, timeout=870),
        submit("no-grace", 100, timeout=871),
        submit("endless", 100),
        order("explain", "endless", 101),
        until=200,
    )
    assert story.starts("fits") == [100]
    assert {story[name].reason for name in ("no-grace", "endless")} == {"NodesDraining"}
    (explained,) = story.of_type("explained")
    faults = explained["explanation"]["nodes"]["faults"]
    assert faults == {"it is drained before an attempt is sure to be over": 1}
    (node,) = Catalog(story.catalog).nodes()
    assert (node.state, node.drain_at, node.reason) == ("ready", NOON, "new switch")


def test_at_the_time_it_is_drained_and_what_still_runs_moves_at_no_cost():
    spare = nodes(name="spare", cpu=2)
    story = Story(submit("old", 0, 5000), drain(1), nodes=nodes(cpu=1) + spare)
    first, second = story["old"].attempts
    assert (first.state, first.message) == ("preempted", "node n-0 was drained: new switch")
    assert (story.starts("old"), second.node) == ([0, 1000], "spare-0")
    node, _ = Catalog(story.catalog).nodes()
    assert (node.state, node.drain_at, node.reason) == ("cordoned", None, "new switch")


def test_a_job_that_was_in_time_when_it_came_is_not_started_too_late():
    story = Story(
        drain(),
        submit("first", 1, 600, timeout=600),
        submit("next", 2, timeout=500),
        nodes=nodes(cpu=1),
    )
    assert story.starts("next") == []


def test_a_job_that_is_too_long_keeps_no_quota_from_a_short_one():
    story = Story(
        queue("default", cpu=1), drain(), submit("long", 1), submit("short", 2, timeout=9)
    )
    assert story.starts("short") == [2]


@pytest.mark.parametrize("quota", [None, 1])
def test_nobody_is_preempted_for_a_job_that_could_not_end_in_time(quota):
    story = Story(
        queue("default", cpu=quota, preemption={"within_queue": "lower_priority"}),
        drain(),
        submit("low", 1, 100, timeout=200),
        submit("high", 2, priority=1),
        nodes=nodes(cpu=1),
    )
    assert (story.states("low"), story.starts("high")) == (["succeeded"], [])


def test_uncordon_calls_it_off():
    story = Story(drain(), submit("a", 1, 5000), drain(50, "uncordon"))
    assert (story.starts("a"), story.states("a")) == ([50], ["succeeded"])
    (node,) = Catalog(story.catalog).nodes()
    assert (node.state, node.drain_at, node.reason) == ("ready", None, None)


def test_a_retry_does_not_wait_for_a_node_that_it_could_not_have():
    job = submit("a", 1, runs={0: exits(1)}, backoff_limit=1)
    story = Story(drain(), job, nodes=nodes(2, cpu=1))
    assert story.starts("a") == [1, 12]


def test_labels_choose_the_nodes_and_a_gang_goes_elsewhere():
    cluster = nodes(2, "old", {"rack": "1"}, cpu=1) + nodes(2, "new", {"rack": "2"}, cpu=2)
    gang = submit("gang", 1, gang=True, completions=2, gang_label="rack")
    story = Story(drain(labels={"rack": "1"}), drain(labels={"rack": "3"}), gang, nodes=cluster)
    (result,) = story.of_type("node_draining")
    assert (result["node"], result["nodes"], result["drain_at"]) == ("old-0", 2, NOON)
    assert (
        story.of_type("not_found")[0]["message"] == "there is no node with rack=3 in pool default"
    )
    assert {attempt.node for attempt in story["gang"].attempts} == {"new-0"}


def test_reasons_that_would_not_fit_in_a_record_are_refused(monkeypatch):
    monkeypatch.setattr(executors, "_MOST_NODES_BYTES", 450)
    story = Story(drain(reason="x" * 256), submit("a", 1))
    assert "cannot keep that" in story.refusals()[0]
    assert story.starts("a") == [1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ({"type": "drain"}, "is required, unless labels are given"),
        ({"type": "drain", "node": "a", "labels": {"b": "c"}}, "is instead of node"),
        ({"type": "cordon", "node": "a", "at": NOON}, "is only for drain"),
        ({"type": "drain", "node": "a", "at": "2027-01-01 08:00"}, "has no time zone"),
    ],
)
def test_a_command_that_is_unclear_is_refused(command, cause):
    with pytest.raises(ValidationError, match=cause):
        read_command(command)
