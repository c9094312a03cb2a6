"""Predictions, reservations on quota, and the order of jobs that wait."""

import pytest

from klamm.model.run_times import expected_end_ms
from klamm.runtime.core import RESCHEDULER
from tests.support.stories import Story, nodes, order, queue, submit

LIMITS = {
    "quota": {"cpu": 4, "nodes": nodes(cpu=64)},
    "nodes": {"cpu": None, "nodes": nodes(cpu=4)},
}


@pytest.fixture(params=LIMITS)
def play(request):
    """Four CPUs, be it by quota or by nodes."""
    limit = LIMITS[request.param]

    def play(*steps, until=None, **fields):
        defined = queue("default", cpu=limit["cpu"], **fields)
        return Story(defined, *steps, nodes=limit["nodes"], until=until)

    return play


def expectations(story, *, restored=False):
    bus = story.simulation.bus
    if restored:
        bus.restore(RESCHEDULER, 0)
    state = bus.partitions[RESCHEDULER, 0].core.state
    waiting = (state.jobs[job.uid] for job in story.jobs if job.state == "suspended")
    return {job.record.job_id: state.history.expected_ms(job) for job in waiting}


@pytest.mark.parametrize("restored", [False, True])
def test_a_run_time_is_the_mean_of_the_last_three_of_the_most_similar_jobs(restored):
    story = Story(
        *(submit(f"small-{n}", 100 * n, 10 * n, user="ada") for n in range(1, 5)),
        submit("large", 500, 80, user="ada", resources={"cpu": 2}),
        submit("other", 600, 90, user="bob"),
        submit("same-needs", 700, user="ada", suspend=True),
        submit("same-user", 700, user="ada", resources={"cpu": 3}, suspend=True),
        submit("same-queue", 700, user="eve", suspend=True),
        submit("capped", 700, user="bob", timeout=5, stop_grace=0, suspend=True),
        submit("unknown", 700, queue="elsewhere", suspend=True),
        until=800,
    )
    assert expectations(story, restored=restored) == {
        "same-needs": 30_000,
        "same-user": 50_000,
        "same-queue": 70_000,
        "capped": 5000,
        "unknown": None,
    }


def test_a_timeout_tells_a_users_kinds_of_work_apart():
    story = Story(
        submit("trial", 0, 10, user="ada", timeout="1h"),
        submit("training", 100, 5000, user="ada", timeout="1d"),
        submit("next-trial", 6000, user="ada", timeout="1h", suspend=True),
        submit("wider", 6000, user="ada", timeout="1d", resources={"cpu": 2}, suspend=True),
        until=6001,
    )
    assert expectations(story) == {"next-trial": 10_000, "wider": 5_000_000}


@pytest.mark.parametrize(
    ("expected_s", "timeout_s", "age_s", "ends_s"),
    [(100, None, 50, 100), (100, None, 105, 111), (100, None, 200, 400), (None, 300, 200, 300)],
)
def test_an_attempt_that_outlives_its_prediction_may_run_as_long_again(
    expected_s, timeout_s, age_s, ends_s
):
    expected_ms, runtime_ms = expected_s and 1000 * expected_s, timeout_s and 1000 * timeout_s
    assert expected_end_ms(0, expected_ms, runtime_ms, 1000 * age_s) == 1000 * ends_s


def test_history_lets_a_job_without_a_timeout_pass_one_that_has_reserved(play):
    story = play(
        submit("was-short", 0, 10, user="ada"),
        submit("was-long", 0, 5000, user="bob"),
        submit("running", 6000, 100, resources={"cpu": 2}, timeout=1000, user="ada"),
        submit("blocker", 6000, 1000, timeout=1000, user="bob"),
        submit("large", 6001, resources={"cpu": 4}, priority=1),
        submit("long", 6900, 5000, user="bob"),
        submit("short", 6900, 10, user="carl", timeout=20),
        submit("shorter", 6900, 10, user="ada"),
    )
    assert [story.starts(name) for name in ("shorter", "large", "long")] == [[6900], [7000], [7001]]


def test_jobs_that_pass_a_waiting_one_go_shortest_first(play):
    story = play(
        submit("lasting", 0, "1d", resources={"cpu": 3}),
        submit("first", 0, 10_000),
        submit("large", 9000, resources={"cpu": 4}),
        *(submit(f"for-{s}", 9001, s, timeout=s) for s in (900, 500, 100)),
    )
    assert [story.starts(f"for-{s}") for s in (100, 500, 900)] == [[10_000], [10_100], [10_600]]


def test_wrong_predictions_do_not_starve_a_large_job(play):
    """All of the small jobs are predicted from one that took a second, and take 600."""
    story = play(
        submit("misleading", 0, 1),
        *(submit(f"early-{n}", 2, 150 * n) for n in range(1, 5)),
        submit("large", 3, resources={"cpu": 4}),
        *(submit(f"small-{n}", 4, 600) for n in range(200)),
    )
    assert story.starts("large")[0] <= 6 * 600


def test_short_jobs_still_fill_the_gap_before_a_job_that_has_waited_for_long(play):
    story = play(
        submit("was-short", 0, 10, user="ada"),
        submit("was-long", 0, 900, user="bob"),
        submit("lasting", 1000, 100_000, resources={"cpu": 3}, timeout=100_000, stop_grace=0),
        submit("large", 1001, resources={"cpu": 4}),
        submit("long", 100_000, 900, user="bob"),
        submit("short", 100_000, 10, user="ada"),
    )
    starts = [story.starts(name) for name in ("short", "large", "long")]
    assert starts == [[100_000], [101_000], [101_001]]


@pytest.mark.parametrize(("days", "passes"), [(2, True), (4, False)])
def test_a_job_that_has_waited_for_days_is_passed_only_by_a_timeout(play, days, passes):
    ends = days * 86_400
    story = play(
        submit("was-short", 0, 10, user="ada", timeout="1d"),
        submit("lasting", 20, ends - 20, resources={"cpu": 3}, timeout=ends, user="bob"),
        submit("large", 21, resources={"cpu": 4}),
        submit("short", ends - 3600, 10, user="ada", timeout="1d"),
    )
    assert (story.starts("short") == [ends - 3600]) == passes


def test_a_job_that_cannot_start_for_a_day_idles_nothing(play):
    story = play(
        submit("day", 0, "1d"),
        submit("large", 10, resources={"cpu": 4}),
        submit("sweep", 20, 100, completions=30),
    )
    assert (max(story.starts("sweep")), story.starts("large")) == (920, [86_400])


def test_a_sweep_keeps_half_against_later_jobs_and_all_in_a_strict_queue():
    def later_start(strategy):
        story = Story(
            queue("default", cpu=4, strategy=strategy),
            submit("sweep", 0, 10, completions=12),
            *(submit(f"later-{n}", 1, 1000) for n in range(4)),
        )
        return sorted(story.starts(f"later-{n}")[0] for n in range(4))

    assert later_start("best_effort_fifo") == [10, 10, 50, 50]
    assert later_start("strict_fifo") == [30, 30, 30, 30]


def test_a_preempted_job_takes_no_place_among_max_queued_jobs():
    story = Story(
        queue("default", cpu=1, max_queued_jobs=1, preemption={"within_queue": "lower_priority"}),
        submit("low", 0, 100),
        submit("urgent", 1, 100, priority=1),
        submit("next", 2),
        submit("too-many", 3),
    )
    assert (story["next"].state, story["too-many"].reason) == ("succeeded", "QueueFull")


def test_a_job_that_is_moved_to_a_full_queue_stays_where_it_was():
    story = Story(
        *(queue(name, cpu=1, max_queued_jobs=1) for name in "ab"),
        *(submit(f"{name}-{n}", n, 100, queue=name) for name in "ab" for n in range(2)),
        order("update", "a-1", 5, queue="b"),
    )
    assert (story["a-1"].queue, story.starts("a-1")) == ("a", [100])
    assert story.refusals() == [
        "queue b is full: its max_queued_jobs is 1; the job stays in queue a"
    ]
