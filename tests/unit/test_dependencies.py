import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from klamm.local.scripted import START_MS
from klamm.runtime.core import RESCHEDULER, Clock
from klamm_schemas.forms import describe
from klamm_schemas.job import Job
from klamm_schemas.topics import JOB_PROGRESS
from tests.support.stories import Story, exits, order, queue, seconds, submit


def test_a_job_waits_for_all_its_parents_and_holds_no_quota_meanwhile():
    steps = [
        queue("q", cpu=1),
        submit("child", queue="q", depends_on=["quick", "slow"]),
        submit("quick", at=1, queue="q"),
        submit("slow", at=1, duration=100),
    ]
    assert Story(*steps, until=50)["child"].message == "waits for slow to succeed"
    story = Story(*steps)
    assert (story.starts("quick"), story.starts("child")) == ([1], [101])


def test_a_parent_that_has_already_succeeded_is_no_wait():
    assert Story(submit("parent"), submit("child", at=9, depends_on=["parent"])).starts(
        "child"
    ) == [9]


def test_a_failure_passes_down_the_chain():
    story = Story(
        submit("a", runs={0: exits(1)}),
        submit("b", depends_on=["a"]),
        submit("c", depends_on=["b"]),
    )
    assert [(job.reason, job.message, job.attempts) for job in story.jobs[1:]] == [
        ("DependencyFailed", "it depends on a, which failed", []),
        ("DependencyFailed", "it depends on b, which failed", []),
    ]


def test_a_parent_that_never_appears_fails_the_job_after_a_minute():
    job = Story(submit("child", depends_on=["typo"]))["child"]
    assert (job.reason, seconds(job.finished_at)) == ("DependencyMissing", 60)


def test_a_watch_stays_with_the_incarnation_that_it_found():
    story = Story(
        submit("parent", duration=100),
        submit("child", depends_on=["parent"]),
        order("delete", "parent", at=5),
        submit("parent", at=5),
    )
    assert story["child"].message == "it depends on parent, which was cancelled"


def test_a_cancelled_job_takes_its_watch_away():
    story = Story(
        submit("parent", suspend=True),
        submit("child", depends_on=["parent"]),
        order("cancel", "child", 1),
    )
    assert not [key for key in story.simulation.bus.stored[JOB_PROGRESS.name, 0] if "watch" in key]


@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.sets(st.integers(0, 6), max_size=2)),
        min_size=7,
        max_size=7,
    )
)
def test_exactly_the_jobs_that_depend_on_a_cycle_fail_whenever_they_are_submitted(jobs):
    parents = {number: others - {number} for number, (_, others) in enumerate(jobs)}
    can_run = set()
    for _ in jobs:
        can_run |= {number for number in parents if parents[number] <= can_run}
    story = Story(
        *(submit(n, at=at, depends_on=list(parents[n])) for n, (at, _) in enumerate(jobs))
    )
    assert {int(job.id): job.reason for job in story.jobs} == {
        number: "CompletionsReached" if number in can_run else "DependencyCycle"
        for number in parents
    }


def test_after_a_restore_a_missing_parent_gets_its_grace_again():
    story = Story(submit("child", depends_on=["late"]), until=1)
    bus, hour_later = story.simulation.bus, Clock(START_MS + 3_600_000, 0, 0)
    bus.restore(RESCHEDULER, 0)
    while bus.step_all(hour_later):
        pass
    assert (story.of_type("finished"), bus.wake_at_ms()) == ([], hour_later.now_ms + 60_000)


def after(parent, when):
    return [{"id": parent, "when": when}]


@pytest.mark.parametrize(
    ("ending", "reasons"),
    [
        ("succeeded", ["CompletionsReached", "CompletionsReached", "NotNeeded", "NotNeeded"]),
        ("failed", ["DependencyFailed", *["CompletionsReached"] * 3]),
        ("cancelled", ["DependencyFailed", "CompletionsReached", "NotNeeded", "NotNeeded"]),
    ],
)
def test_when_says_which_endings_let_a_job_run(ending, reasons):
    story = Story(
        submit("work", duration=10, runs={0: exits(int(ending == "failed"))}),
        submit("next", depends_on=after("work", "succeeded")),
        submit("clean", depends_on=after("work", "finished")),
        submit("alert", depends_on=after("work", "failed")),
        submit("page", depends_on=["alert"]),
        *([order("cancel", "work", at=5)] if ending == "cancelled" else []),
    )
    assert [job.reason for job in story.jobs[1:]] == reasons
    assert story.starts("clean") == [seconds(story["work"].finished_at)]
    assert story["alert"].state == ("succeeded" if ending == "failed" else "cancelled")


def test_a_waiting_job_says_what_each_parent_must_come_to():
    parents = [*after("a", "finished"), *after("b", "failed"), "c", "d"]
    story = Story(submit("child", depends_on=parents), until=1)
    assert story["child"].message == (
        "waits for a to finish, and for b to fail, and for c and 1 more to succeed"
    )


def test_a_dependency_that_must_succeed_is_the_same_job_however_it_is_spelt():
    story = Story(submit("a", depends_on=["b"]), submit("a", depends_on=after("b", "succeeded")))
    assert [event["spec_differs"] for event in story.of_type("duplicate")] == [False]


def test_a_job_holds_no_quota_before_its_time_and_says_when_it_starts():
    steps = [
        queue("q", cpu=1),
        submit("later", queue="q", not_before="2026-01-01T02:00:00+01:00"),
        submit("now", at=1, queue="q", not_before="2025-01-01T00:00Z"),
        order("explain", "later", at=2),
    ]
    story = Story(*steps)
    assert (story.starts("now"), story.starts("later")) == ([1], [3600])
    (explanation,) = story.simulation.explanations
    assert (explanation.reason, seconds(explanation.estimated_start_at)) == ("WaitingForTime", 3600)


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-01T02:00:00Z",
        "2026-01-01 02:00 UTC",
        "2026-01-01t02:00z",
        "2026-01-01 03:00 +01:00",
    ],
)
def test_a_time_may_be_spelt_in_several_ways(text):
    job = Job(command="x", not_before=text)
    assert job.as_data()["not_before"] == "2026-01-01T02:00:00.000Z"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"not_before": "2026-01-01 02:00"}, "not_before: '2026-01-01 02:00' has no time zone"),
        ({"not_before": "01/02/2026"}, "not_before: '01/02/2026' is not a time"),
        ({"not_before": "9999-12-31T23:59-10:00"}, "not_before: .* is not between the years"),
        ({"depends_on": after("a", "done")}, r"depends_on\[0\].when: must be 'succeeded', "),
        ({"depends_on": [{"job": "a"}]}, r"depends_on\[0\].job: unknown field"),
        ({"depends_on": ["a", *after("a", "failed")]}, "a is named with both succeeded and failed"),
        ({"id": "a", "depends_on": after("a", "finished")}, "cannot depend on itself"),
        ({"gang": True, "depends_on": after("a", "index")}, "cannot be index for a gang"),
    ],
)
def test_a_bad_dependency_or_time_is_refused_by_name(fields, cause):
    with pytest.raises(ValidationError) as error:
        Job(command="x", **fields)
    assert re.search(cause, describe(error.value))
