"""Borrowing, limits, holds, and changes to definitions."""

from tests.support.stories import Story, cpus, define, order, queue, submit, undefine


def test_a_queue_borrows_what_is_idle_up_to_its_limits():
    def running(borrowing=None, lending=None):
        return Story(
            queue("a", cohort="lab", quota=cpus(2, borrowing_limit=borrowing)),
            queue("b", cohort="lab", quota=cpus(4, lending_limit=lending)),
            submit("wide", queue="a", completions=10, duration=100),
            until=1,
        )["wide"].running

    assert [running(), running(borrowing=1), running(lending=2), running(0, 0)] == [6, 3, 4, 2]


def test_cohorts_nest_and_have_quota_and_limits_of_their_own():
    story = Story(
        define("cohort", "org", quota=cpus(5)),
        define("cohort", "team", parent="org", quota=cpus(1, borrowing_limit=3)),
        define("cohort", "guarded", parent="org", quota=cpus(20, lending_limit=0)),
        queue("a", cpu=2, cohort="team"),
        queue("b", cpu=0, cohort="org"),
        submit("a", queue="a", completions=50, duration=100),
        submit("b", at=1, queue="b", completions=50, duration=100),
        until=2,
    )
    assert (story["a"].running, story["b"].running) == (2 + 1 + 3, 5 - 3)


def test_two_wide_jobs_each_get_their_nominal_quota_before_either_borrows():
    story = Story(
        queue("a", cpu=3, cohort="lab"),
        queue("b", cpu=3, cohort="lab"),
        submit("a", queue="a", completions=10, duration=100, priority=5),
        submit("b", queue="b", completions=10, duration=100),
        until=1,
    )
    assert (story["a"].running, story["b"].running) == (3, 3)


def test_a_thousand_indexes_just_run_in_a_queue_of_ten_cpus():
    story = Story(queue("q", cpu=10), submit("a", queue="q", completions=1000))
    assert story.starts("a") == [second for second in range(100) for _ in range(10)]


def test_a_sweep_yields_a_slot_to_a_later_job_as_an_attempt_ends():
    story = Story(
        queue("q", cpu=4),
        submit("sweep", queue="q", completions=100, duration=10),
        submit("small", at=15, queue="q", resources={"cpu": 2}, duration=10),
        submit("humble", at=15, queue="q", priority=-1),
    )
    assert (story.starts("small"), story.preempted()) == ([20], [])
    assert story.starts("sweep")[8:14] == [20, 20, 30, 30, 30, 30]
    assert story.starts("humble")[0] >= story.starts("sweep")[-1]


def test_a_lender_gets_its_quota_back_from_a_sweep_without_any_preemption():
    story = Story(
        queue("a", cpu=2, cohort="lab"),
        queue("b", cpu=6, cohort="lab"),
        submit("borrower", queue="a", completions=1000, duration=10, priority=9),
        submit("owner", at=5, queue="b", completions=1000, duration=10),
        until=15,
    )
    assert (story["borrower"].running, story["owner"].running, story.preempted()) == (2, 6, [])


def test_a_strict_head_keeps_others_from_borrowing_what_it_waits_for():
    def borrower_starts(reclaim):
        preemption = {"reclaim_within_cohort": reclaim}
        return Story(
            queue("a", cpu=2, cohort="lab", strategy="strict_fifo", preemption=preemption),
            queue("b", cpu=0, cohort="lab"),
            submit("first", queue="a", duration=10),
            submit("head", at=1, queue="a", resources={"cpu": 2}),
            submit("borrower", at=2, queue="b"),
        ).starts("borrower")

    assert (borrower_starts("never"), borrower_starts("any")) == ([11], [2])


def test_a_quota_of_pods_counts_attempts():
    story = Story(queue("q", quota={"pods": {"nominal": 2}}), submit("a", queue="q", completions=3))
    assert story.starts("a") == [0, 0, 1]


def test_max_running_jobs_counts_jobs_and_not_their_attempts():
    steps = [submit(name, queue="q", completions=2, duration=5) for name in "abc"]
    story = Story(queue("q", max_running_jobs=2), *steps)
    assert [story.starts(name) for name in "abc"] == [[0, 0], [0, 0], [5, 5]]


def test_a_full_queue_fails_the_latest_job_and_says_why():
    story = Story(queue("q", cpu=1, max_queued_jobs=2), *(submit(n, queue="q") for n in "abcd"))
    assert [job.state for job in story.jobs] == ["succeeded"] * 3 + ["failed"]
    assert (story["d"].reason, story["d"].message) == (
        "QueueFull",
        "queue q is full: its max_queued_jobs is 2",
    )


def test_max_priority_refuses_a_submit_and_an_update_and_caps_what_came_before():
    story = Story(
        queue("q", cpu=1),
        submit("first", queue="q", duration=10),
        submit("old", at=1, queue="q", priority=5),
        submit("early", at=2, queue="q", priority=9),
        queue("q", at=3, cpu=1, max_priority=5),
        submit("pushy", at=4, queue="q", priority=6),
        order("update", "old", at=5, priority=7),
    )
    assert story.refusals() == [f"priority {n} is above queue q's max_priority 5" for n in (6, 7)]
    assert (story.starts("old"), story.starts("early"), len(story.jobs)) == ([10], [11], 3)


def test_a_held_queue_admits_nothing_lends_nothing_and_lets_its_jobs_finish():
    steps = [
        queue("q", cpu=3, cohort="lab"),
        queue("other", cpu=0, cohort="lab"),
        submit("running", queue="q", duration=10),
        queue("q", at=1, cpu=3, cohort="lab", stop_policy="hold"),
        submit("late", at=2, queue="q"),
        submit("borrower", at=2, queue="other"),
        queue("q", at=20, cpu=3, cohort="lab"),
    ]
    assert Story(*steps, until=5)["late"].message == "waits for queue q, which is on hold"
    story = Story(*steps)
    assert [story.starts(job.id) for job in story.jobs] == [[0], [20], [20]]


def test_draining_preempts_at_no_cost_but_spares_what_is_not_preemptible():
    story = Story(
        queue("q"),
        submit("plain", queue="q", duration=10),
        submit("sturdy", queue="q", duration=10, preemptible=False, completions=2, parallelism=1),
        queue("q", at=5, stop_policy="hold_and_drain"),
        queue("q", at=20),
    )
    assert (story.states("plain"), story["plain"].failed) == (["preempted", "succeeded"], 0)
    assert story["plain"].attempts[0].message == "queue q was drained"
    assert (story.states("sturdy"), story.starts("sturdy")) == (["succeeded"] * 2, [0, 20])


def test_a_queue_is_deleted_only_once_no_job_holds_or_waits_for_its_quota():
    story = Story(
        queue("q"),
        submit("job", queue="q", duration=10),
        undefine("queue", "q", at=5),
        undefine("queue", "q", at=20),
        undefine("queue", "default", at=20),
        undefine("queue", "q", at=21),
        submit("late", at=22, queue="q"),
    )
    assert story.refusals() == [
        "queue q cannot be deleted while jobs hold or wait for its quota, and 1 do; "
        "let them finish, or suspend them",
        "queue default cannot be deleted; hold it instead",
    ]
    assert [len(story.of_type(kind)) for kind in ("queue_deleted", "not_found")] == [1, 1]
    assert (story["job"].state, story["late"].reason) == ("succeeded", "QueueNotFound")


def test_a_queue_with_jobs_can_move_within_its_tree_but_not_out_of_it():
    story = Story(
        define("cohort", "a", parent="org"),
        define("cohort", "b", parent="org"),
        queue("q", cpu=1, cohort="a"),
        submit("job", queue="q", duration=10),
        queue("q", at=1, cpu=1, cohort="b"),
        define("cohort", "b", at=2, parent="elsewhere"),
        define("cohort", "org", at=3, parent="a"),
    )
    moved, cycle = story.refusals()
    assert moved.startswith("cohort b cannot change its parent while jobs")
    assert cycle == "cohorts cannot form a cycle: org -> a -> org"
    assert story.states("job") == ["succeeded"]


def test_an_alias_names_a_queue_and_that_of_the_namespace_comes_first():
    story = Story(
        queue("shared"),
        queue("own"),
        submit("early", queue="main"),
        define("alias", "main", at=1, queue="shared"),
        define("alias", "team.main", at=1, queue="own"),
        submit("ours", at=2, queue="main", namespace="team"),
        submit("theirs", at=2, queue="main", namespace="others"),
    )
    assert [(job.queue, job.state) for job in story.jobs] == [
        (name, "succeeded") for name in ("shared", "own", "shared")
    ]
