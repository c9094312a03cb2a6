"""An id is taken from acceptance until deletion."""

import pytest

from klamm_schemas.topics import ASSIGNED_QUEUES, JOB_EXISTENCE, JOB_PROGRESS, PLACEMENTS
from tests.support.stories import Story, order, queue, submit


def test_a_duplicate_is_dropped_while_the_job_is_queued_running_or_finished():
    story = Story(
        *(submit("a", at=at, queue="late", duration=10) for at in (0, 1, 8, 30)),
        queue("late", at=5),
    )
    assert len(story["a"].attempts) == 1
    assert [(e["uid"], e["spec_differs"]) for e in story.of_type("duplicate")] == [
        (story["a"].uid, False)
    ] * 3


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"command": "y"}, True),
        ({"priority": 1}, True),
        ({"env": {"A": "1", "B": "3"}}, True),
        ({"env": {"B": 2, "A": 1}}, False),
        ({"resources": {"cpu": "1000m"}, "completions": 1, "stop_grace": 30}, False),
    ],
)
def test_the_event_says_whether_the_spec_differs_however_it_is_spelt(change, differs):
    first = {"env": {"A": "1", "B": "2"}}
    story = Story(submit("a", **first), submit("a", at=5, **first | change))
    assert [event["spec_differs"] for event in story.of_type("duplicate")] == [differs]


@pytest.mark.parametrize(
    ("job", "reason"), [({}, "CompletionsReached"), ({"active_deadline": 0}, "DeadlineExceeded")]
)
def test_the_id_runs_again_after_the_ttl_even_if_nothing_ever_started(job, reason):
    story = Story(*(submit("a", at=at, ttl_after_finished=60, **job) for at in (0, 59, 62)))
    assert [job.reason for job in story.jobs] == [reason, reason]
    assert len(story.of_type("duplicate")) == 1


def test_a_job_kept_for_ever_keeps_its_id():
    story = Story(*(submit("a", at=at, ttl_after_finished="never") for at in (0, "3650d")))
    assert len(story.jobs) == 1


def test_a_submit_right_behind_a_delete_runs_and_the_old_job_is_cancelled():
    story = Story(submit("a", duration=100), order("delete", "a", at=5), submit("a", at=5))
    old, new = story.jobs
    assert (old.state, old.attempts[0].state, new.state) == ("cancelled", "stopped", "succeeded")
    of_old = [event["type"] for event in story.events if event["uid"] == old.uid]
    assert of_old[-4:] == ["deleting", "attempt_ended", "finished", "deleted"]


def test_an_old_ttl_does_not_free_the_id_of_a_newer_job():
    story = Story(
        submit("a", ttl_after_finished=10),
        order("delete", "a", at=5),
        submit("a", at=6),
        submit("a", at=20),
    )
    assert (len(story.jobs), len(story.of_type("duplicate"))) == (2, 1)


def test_a_command_for_another_uid_or_an_unknown_id_finds_nothing():
    story = Story(
        submit("a", duration=10), order("cancel", "a", at=1, uid="old"), order("cancel", "b", at=1)
    )
    assert story["a"].state == "succeeded"
    assert [event["job_id"] for event in story.of_type("not_found")] == ["a", "b"]


def test_a_deleted_job_leaves_no_record():
    story = Story(queue("q", cpu=1), submit("a", queue="q", completions=3))
    assert story.types()[-1] == "deleted"
    for topic in (JOB_EXISTENCE, ASSIGNED_QUEUES, JOB_PROGRESS, PLACEMENTS):
        assert [key for key in story.simulation.bus.stored[topic.name, 0] if key[0] != "~"] == []
