import pytest

from tests.support.stories import Story, exits, order, seconds, submit

FAIL_ON_42 = [{"action": "fail_job", "exit_codes": [42]}]
ANY_ONE = [{"succeeded_count": 1}]


def states(job):
    return [attempt.state for attempt in job.attempts]


def test_with_no_limit_each_index_runs_once_and_a_failure_stops_no_other():
    job = Story(submit("a", completions=5, parallelism=1, runs={1: exits(1)}))["a"]
    assert (job.state, job.reason, job.succeeded, job.failed) == ("failed", "FailedIndexes", 4, 1)
    assert (job.completed_indexes, job.failed_indexes) == ("0,2-4", "1")


def test_each_retry_is_a_follow_up_that_its_failed_attempt_points_to():
    step = submit("a", backoff_limit=2, runs={0: exits(1, 1)})
    waiting = Story(step, until=5)["a"]
    (follow_up,) = waiting.follow_ups
    assert (seconds(follow_up.due_at), follow_up.id) == (11, waiting.attempts[0].follow_up_id)
    assert waiting.message == "index 0 runs again at 2026-01-01T00:00:11.000Z"
    story = Story(step)
    assert (story.starts("a"), story["a"].follow_ups) == ([0, 11, 32], [])


def test_attempts_killed_by_the_jobs_failure_count_as_failed_but_their_indexes_do_not():
    runs = {0: [{"exit_code": 1, "duration": 1}]}
    job = Story(submit("a", completions=3, backoff_limit=0, duration=60, runs=runs))["a"]
    assert (job.reason, job.failed, job.failed_indexes) == ("BackoffLimitExceeded", 3, "")
    assert states(job) == ["failed", "stopped", "stopped"]


def test_attempts_killed_by_a_success_policy_count_as_nothing():
    policy = [{"succeeded_indexes": "0"}]
    step = submit(
        "a", completions=2, success_policy=policy, duration=60, runs={0: [{"duration": 1}]}
    )
    job = Story(step)["a"]
    assert (job.reason, job.succeeded, job.failed) == ("SuccessPolicy", 1, 0)


def test_an_attempt_that_times_out_has_failed():
    job = Story(submit("a", timeout=5, duration=60))["a"]
    assert (states(job), seconds(job.finished_at)) == (["failed"], 5)
    assert "timed out" in job.message


def test_cancel_acts_during_a_back_off():
    story = Story(submit("a", backoff_limit=1, runs={0: exits(1)}), order("cancel", "a", at=3))
    job = story["a"]
    assert (job.state, seconds(job.finished_at), job.follow_ups) == ("cancelled", 3, [])


def test_a_finished_job_cannot_be_cancelled():
    story = Story(submit("a"), order("cancel", "a", at=3))
    assert story["a"].state == "succeeded"
    assert story.of_type("rejected")[0]["message"] == "job a has already ended as succeeded"


def test_retry_runs_a_follow_up_now():
    story = Story(submit("a", backoff_limit=1, runs={0: exits(1)}), order("retry", "a", at=3))
    assert story.starts("a") == [0, 3]


def test_suspending_a_retry_keeps_the_indexs_count():
    steps = [
        submit("a", backoff_limit_per_index=1, duration=5, runs={0: exits(1, 0, 1)}),
        order("suspend", "a", at=17),
        order("resume", "a", at=100),
    ]
    assert Story(*steps, until=50)["a"].state == "suspended"
    job = Story(*steps)["a"]
    assert (job.state, job.failed, states(job)) == ("failed", 2, ["failed", "stopped", "failed"])


def test_the_deadline_does_not_count_suspension():
    story = Story(
        submit("a", active_deadline=30, duration=1000),
        order("suspend", "a", at=10),
        order("resume", "a", at=100),
    )
    assert (story["a"].reason, seconds(story["a"].finished_at)) == ("DeadlineExceeded", 120)


def test_a_new_parallelism_acts_at_once():
    story = Story(
        submit("a", completions=3, duration=100),
        order("update", "a", at=10, parallelism=1),
        order("update", "a", at=20, parallelism=2),
    )
    assert states(story["a"]) == ["succeeded", "stopped", "succeeded", "stopped", "succeeded"]
    assert (story.starts("a"), story["a"].failed) == ([0, 0, 20, 0, 100], 0)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    ("rules", "code", "reason"),
    [
        ({"backoff_limit": 0, "failure_policy": FAIL_ON_42}, 42, "PodFailurePolicy"),
        ({"backoff_limit": 0, "success_policy": ANY_ONE}, 0, "BackoffLimitExceeded"),
        ({"success_policy": ANY_ONE}, 0, "FailedIndexes"),
    ],
)
def test_of_attempts_that_end_together_the_highest_ending_counts(first, rules, code, reason):
    runs = {first: exits(1), 1 - first: exits(code)}
    assert Story(submit("a", completions=2, runs=runs, **rules))["a"].reason == reason


def test_a_delay_counts_from_the_attempts_end_and_not_from_the_news_of_it():
    step = submit("a", backoff_limit=1, duration=2, runs={0: exits(1)})
    assert Story(step, {"at": 1, "disconnect": "n-0", "for": 5}).starts("a") == [0, 12]


def test_a_work_queue_withdraws_the_attempts_that_still_wait_for_a_node():
    step = submit("a", completions=9, completion_mode="work_queue", resources={"cpu": 64})
    job = Story(step)["a"]
    # The node is given to the next one as the first ends, before the rescheduler can know.
    assert (job.state, len(job.attempts)) == ("succeeded", 2)
