"""A retry waits for a node on which its index has not failed."""

import pytest

from tests.support.stories import Story, exits, nodes, order, queue, submit

HERE, THERE = nodes(name="here", cpu=1), nodes(name="there", cpu=1, labels={"far": "yes"})
BLOCKER = submit("blocker", duration=100, node_selector={"far": "yes"})
RETRIED = submit("a", at=1, backoff_limit=3, runs={0: exits(1)})


def where(story, job_id):
    return [attempt.node for attempt in story[job_id].attempts]


def node_order(verb, at, node):
    return {"at": at, "command": {"type": verb, "node": node}}


def test_a_retry_waits_for_a_busy_node_says_why_and_holds_up_no_other_job():
    steps = [BLOCKER, RETRIED, submit("later", at=20), order("explain", "a", at=30)]
    story = Story(*steps, nodes=HERE + THERE)
    assert (where(story, "a"), story.starts("a")) == (["here-0", "there-0"], [1, 100])
    assert story.starts("later") == [20]
    (explanation,) = story.simulation.explanations
    assert explanation.nodes.faults["an earlier attempt failed there"] == 1


@pytest.mark.parametrize("other", [nodes(name="o", cpu=0.5), nodes(name="o", cpu=1, taints=["x"])])
def test_it_does_not_wait_for_a_node_that_could_not_hold_it(other):
    assert Story(RETRIED, nodes=HERE + other).starts("a") == [1, 12]


def test_it_stops_waiting_when_the_other_node_goes():
    story = Story(BLOCKER, RETRIED, node_order("cordon", 50, "there-0"), nodes=HERE + THERE)
    assert (where(story, "a"), story.starts("a")) == (["here-0", "here-0"], [1, 50])


def test_it_keeps_off_all_nodes_that_it_failed_on_and_then_gives_up_the_oldest():
    step = submit("a", at=1, backoff_limit=3, runs={0: exits(1, 1, 1)})
    story = Story(BLOCKER, step, nodes=nodes(2, cpu=1) + THERE)
    assert where(story, "a") == ["n-0", "n-1", "there-0", "n-0"]


def test_the_other_indexes_of_a_sweep_pass_it():
    step = submit("a", at=1, duration=8, completions=5, backoff_limit=1, runs={0: exits(1)})
    story = Story(BLOCKER, step, nodes=HERE + THERE)
    assert sorted(story.starts("a")) == [1, 9, 17, 25, 33, 100]


def test_a_gang_waits_for_other_nodes_only_if_they_could_hold_all_of_it():
    gang = submit("a", at=1, gang=True, completions=2, backoff_limit=1, runs={0: exits(1)})
    here, there = nodes(name="here", cpu=2), nodes(name="there", cpu=2, labels={"far": "yes"})
    assert set(Story(BLOCKER, gang, nodes=here + there).starts("a")) == {1, 100}
    assert set(Story(BLOCKER, gang, nodes=here + THERE).starts("a")) == {1, 12}


def test_it_preempts_on_another_node_and_not_where_it_failed():
    story = Story(
        queue("default", preemption={"within_queue": "lower_priority"}),
        BLOCKER,
        submit("a", at=1, priority=1, backoff_limit=1, runs={0: exits(1)}),
        submit("newer", at=5, duration=100),
        nodes=HERE + THERE,
    )
    assert (where(story, "a"), story.preempted()) == (["here-0", "there-0"], ["blocker"])


def test_the_replacement_of_a_lost_attempt_may_take_the_node_that_has_come_back():
    outage = {"at": 2, "disconnect": "here-0", "for": 40}
    story = Story(BLOCKER, submit("a", at=1, duration=50), outage, nodes=HERE + THERE)
    assert story.starts("a") == [1, 42]
