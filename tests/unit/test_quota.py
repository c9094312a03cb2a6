from tests.support.stories import Story, exits, order, queue, submit


def test_jobs_take_turns_by_priority_and_then_by_age():
    story = Story(
        queue("q", cpu=1),
        submit("first", queue="q", duration=10),
        submit("old", at=1, queue="q"),
        submit("young", at=2, queue="q"),
        submit("urgent", at=3, queue="q", priority=5),
    )
    assert [story.starts(job) for job in ("urgent", "old", "young")] == [[10], [11], [12]]


def test_a_job_runs_with_as_many_slots_as_quota_allows_and_grows():
    story = Story(
        queue("q", cpu=3),
        submit("other", queue="q", duration=5),
        submit("wide", at=1, queue="q", completions=5, duration=10),
    )
    assert story.starts("wide") == [1, 1, 5, 11, 11]


def test_growth_ranks_behind_a_waiting_job_of_equal_priority():
    story = Story(
        queue("q", cpu=2),
        submit("other", queue="q", duration=5),
        submit("wide", at=1, queue="q", completions=2, duration=10),
        submit("late", at=2, queue="q"),
    )
    assert (story.starts("late"), story.starts("wide")) == ([5], [1, 6])


def test_only_best_effort_lets_a_small_job_pass_a_large_one():
    def small_starts(strategy):
        return Story(
            queue("q", cpu=3, strategy=strategy),
            submit("first", queue="q", resources={"cpu": 2}, duration=10),
            submit("large", at=1, queue="q", resources={"cpu": 2}),
            submit("small", at=2, queue="q"),
        ).starts("small")

    assert (small_starts("best_effort_fifo"), small_starts("strict_fifo")) == ([2], [10])


def test_a_job_says_what_it_waits_for_and_runs_once_that_is_there():
    steps = [submit("a", queue="q", resources={"cpu": 4}), queue("q", 10, 2), queue("q", 20, 4)]
    assert Story(*steps, until=5)["a"].message == "waits for queue q, which does not exist"
    assert Story(*steps, until=15)["a"].message == (
        "does not fit queue q: it needs cpu 4 of a quota of 2"
    )
    assert Story(*steps).starts("a") == [20]


def test_an_index_that_backs_off_returns_its_slot_but_keeps_its_place():
    story = Story(
        queue("q", cpu=1),
        submit("a", queue="q", completions=2, parallelism=1, backoff_limit=1, runs={0: exits(1)}),
        submit("b", queue="q"),
    )
    assert (story.starts("a"), story.starts("b")) == ([0, 11, 12], [1])


def test_a_cut_in_quota_shrinks_a_job_without_stopping_an_attempt():
    story = Story(
        queue("q", cpu=3), submit("a", queue="q", completions=6, duration=10), queue("q", 5, 1)
    )
    assert story.starts("a") == [0, 0, 0, 10, 20, 30]


def test_a_quota_of_nothing_lets_no_further_attempt_start():
    story = Story(
        queue("q", cpu=3), submit("a", queue="q", completions=3, parallelism=1), queue("q", 0.5, 0)
    )
    assert (story.starts("a"), story["a"].reason) == ([0], "ExceedsQuota")


def test_work_that_no_node_could_hold_gives_up_its_quota():
    story = Story(
        queue("q", cpu=1),
        submit("gpu", queue="q", resources={"gpu": 1}),
        submit("plain", at=1, queue="q"),
    )
    assert story["gpu"].message == "fits no node of pool default: it needs gpu 1"
    assert (story["gpu"].attempts, story.starts("plain")) == ([], [1])


def test_a_waiting_job_can_move_but_a_running_one_is_refused():
    story = Story(
        queue("small", cpu=1),
        queue("large", cpu=8, cohort="other"),
        submit("running", queue="small", duration=10),
        submit("waiting", queue="small"),
        order("update", "running", at=2, queue="large"),
        order("update", "waiting", at=2, queue="large"),
    )
    assert (story["waiting"].queue, story.starts("waiting")) == ("large", [2])
    assert "suspend it" in story.of_type("rejected")[0]["message"]
    assert story["running"].queue == "small"


def test_a_queue_changes_its_cohort_only_while_it_holds_no_job():
    story = Story(
        queue("q", cohort="a"),
        submit("job", queue="q", duration=10),
        queue("q", at=5, cohort="b"),
        queue("q", at=20, cohort="b"),
        submit("later", at=21, queue="q"),
    )
    assert "cannot change its cohort" in story.of_type("rejected")[0]["message"]
    assert [event["revision"] for event in story.of_type("queue_applied")] == [1, 2]
    assert story["later"].state == "succeeded"
