from hypothesis import given
from hypothesis import strategies as st

from klamm.local.scripted import START_MS
from klamm.runtime.core import RESCHEDULER, Clock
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
