"""What users see of a sweep whose next indexes wait on the node."""

import json

import pytest

from klamm_schemas.topics import PLACEMENTS
from tests.support.stories import Story, nodes, order, queue, submit

TWO_CPUS = nodes(cpu=2)


def sweep(**job):
    return submit("sweep", duration="10ms", completions=1000, parallelism=1000, **job)


def standbys(story):
    placements = (value for key, value in story.stored(PLACEMENTS).items() if key.count("/") == 4)
    return sum(json.loads(value).get("is_standby", False) for value in placements)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([sweep()], True),
        ([sweep() | {"duration": "100ms"}], False),
        ([queue("default", budget={"hours": {"cpu": 9}, "per": "day"}), sweep()], False),
        ([sweep(completion_mode="work_queue")], False),
        ([sweep(), submit("other", completions=1000, parallelism=1000, duration="10ms")], False),
    ],
    ids=["short", "longer", "budget", "work queue", "not alone"],
)
def test_only_a_sweep_of_short_attempts_that_waits_alone_has_them(steps, expected):
    assert bool(standbys(Story(*steps, nodes=TWO_CPUS, until=2))) == expected


def test_a_job_of_another_queue_waits_for_them_less_than_half_a_second():
    story = Story(queue("other"), sweep(), submit("late", at=1, queue="other"), nodes=TWO_CPUS)
    assert 1 <= story.starts("late")[0] < 1.5
    assert story["sweep"].succeeded == 1000


def test_none_starts_after_a_cancel():
    story = Story(sweep(), order("cancel", "sweep", at=1), nodes=TWO_CPUS)
    assert story["sweep"].state == "cancelled"
    assert max(story.starts("sweep")) <= 1


def test_they_are_given_back_at_no_cost_when_the_attempts_turn_out_long():
    runs = {index: [{"duration": 60}] for index in (50, 51)}
    story = Story(sweep(backoff_limit=0) | {"runs": runs}, nodes=TWO_CPUS)
    assert "stopped" in story.states("sweep")
    assert (story["sweep"].succeeded, story["sweep"].failed) == (1000, 0)
