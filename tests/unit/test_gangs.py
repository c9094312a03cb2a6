from tests.support.stories import Story, exits, nodes, order, queue, seconds, submit


def gang(size=3, **fields):
    return submit("gang", **{"gang": True, "completions": size, "duration": 10} | fields)


def test_a_gang_starts_only_when_all_of_it_can():
    other = submit("other", queue="q", resources={"cpu": 2}, duration=5)
    for quota, size in ((4, 64), (None, 2)):
        story = Story(queue("q", cpu=quota), other, gang(queue="q"), nodes=nodes(2, cpu=size))
        assert story.starts("gang") == [5, 5, 5]


def test_two_gangs_that_fit_only_in_turn_do_not_block_each_other():
    second = submit("second", gang=True, completions=3)
    story = Story(gang(), second, nodes=nodes(4, cpu=1))
    assert (story.starts("gang"), story.starts("second")) == ([0] * 3, [10] * 3)


def test_a_gang_that_could_never_fit_says_so_and_holds_no_quota():
    story = Story(
        queue("q", cpu=5), gang(5, queue="q"), submit("a", queue="q"), nodes=nodes(2, cpu=2)
    )
    assert story["gang"].message == (
        "does not fit pool default: its nodes could hold 4 of the gang's 5 attempts"
    )
    assert story.starts("a") == [0]


def test_one_failure_stops_the_others_and_costs_one_retry():
    crash = [{"exit_code": 1, "duration": 4}]
    story = Story(gang(backoff_limit=1, runs={0: crash, 1: crash}))
    assert story.states("gang")[::2] == ["failed", "failed", "stopped"]
    assert story["gang"].attempts[4].message == "index 0 of its gang failed"
    assert (story["gang"].state, story["gang"].failed) == ("succeeded", 1)
    assert (story.starts("gang"), len(story.of_type("follow_up_scheduled"))) == ([0, 14] * 3, 1)


def test_members_that_had_succeeded_run_again_with_the_rest():
    story = Story(gang(backoff_limit=1, runs={0: [{"duration": 1}], 2: exits(1)}))
    assert story.starts("gang") == [0, 20] * 3
    assert (story["gang"].succeeded, story["gang"].completed_indexes) == (3, "0-2")


def test_the_members_share_one_limit_and_without_any_the_first_failure_is_the_last():
    runs = {0: exits(1, 0), 1: exits(0, 1)}
    story = Story(gang(backoff_limit_per_index=1, runs=runs))
    assert (story["gang"].state, story["gang"].failed, len(story.starts("gang"))) == (
        "failed",
        2,
        6,
    )
    story = Story(gang(runs={1: [{"exit_code": 1, "duration": 1}]}))
    assert (story["gang"].reason, seconds(story["gang"].finished_at)) == ("FailedIndexes", 1)


def test_a_gang_keeps_to_one_value_of_its_label():
    racks = [
        group
        for rack, count in (("a", 2), ("b", 4), ("c", 3))
        for group in nodes(count, name=rack, labels={"rack": rack}, cpu=1)
    ]
    story = Story(gang(gang_label="rack"), nodes=racks + nodes(cpu=8))
    assert {attempt.node for attempt in story["gang"].attempts} == {"c-0", "c-1", "c-2"}
    assert "with one value of rack could hold 4" in (
        Story(gang(5, gang_label="rack"), nodes=racks)["gang"].message
    )


def test_a_lost_member_costs_nothing_and_the_gang_waits_until_it_is_sure_to_be_dead():
    story = Story(gang(2, duration=500), {"at": 5, "disconnect": "n-0"}, nodes=nodes(3, cpu=1))
    assert story.states("gang") == ["lost", "succeeded", "stopped", "succeeded"]
    assert (story.starts("gang"), story["gang"].failed) == ([0, 5 + 60 + 30] * 2, 0)


def test_draining_one_of_its_nodes_moves_the_whole_gang():
    drain = {"at": 5, "command": {"type": "drain", "node": "n-0"}}
    story = Story(gang(2), drain, nodes=nodes(3, cpu=1))
    assert story.states("gang") == ["preempted", "succeeded"] * 2


def test_a_suspended_gang_resumes_whole_and_its_parallelism_is_fixed():
    story = Story(
        gang(runs={0: [{"duration": 1}]}),
        order("update", "gang", at=2, parallelism=1),
        order("suspend", "gang", at=3),
        order("resume", "gang", at=7),
    )
    assert story.refusals() == ["job gang is a gang, whose indexes all run at once"]
    assert story.starts("gang") == [0, 7] * 3
