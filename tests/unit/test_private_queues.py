"""The cores name no job of a private queue in what they tell the jobs of others."""

import json

import pytest

from tests.support.stories import Story, nodes, order, queue, submit, undefine

RECLAIM = {"reclaim_within_cohort": "any"}
CONTESTS = {
    "quota": (
        [queue("open", cpu=0, cohort="lab")],
        {"cpu": 4, "cohort": "lab", "preemption": RECLAIM},
    ),
    "nodes": ([queue("open")], {"preemption": {"for_fair_share": True}}),
    "a reservation": ([queue("open")], {"defaults": {"resources": {"cpu": 4}}}),
}


@pytest.mark.parametrize(("others", "fields"), CONTESTS.values(), ids=CONTESTS)
def test_a_job_that_loses_to_a_private_one_does_not_learn_its_id(others, fields):
    def told(private):
        story = Story(
            *others,
            queue("closed", private=private, **{"defaults": {"resources": {"cpu": 2}}, **fields}),
            submit("first", 1, 100, queue="open", completions=3, timeout=100, stop_grace=0),
            submit("secret", 2, 50, queue="closed"),
            submit("second", 90, 500, queue="open"),
            order("explain", "second", 91),
            nodes=nodes(cpu=4),
        )
        return json.dumps([event for event in story.events if event["queue"] == "open"])

    assert "secret" in told(private=False)
    assert "secret" not in told(private=True)


def test_deleting_a_private_queue_is_refused_since_that_would_show_its_jobs():
    story = Story(
        queue("closed", private=True),
        undefine("queue", "closed", 1),
        queue("closed", 2),
        undefine("queue", "closed", 3),
    )
    assert ["finished jobs" in cause for cause in story.refusals()] == [True]
    assert len(story.of_type("queue_deleted")) == 1
