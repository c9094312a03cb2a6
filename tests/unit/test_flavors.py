from tests.support.stories import Story, cpus, define, nodes, queue, submit, undefine

POOLS = nodes(name="spot", pool="spot", cpu=4) + nodes(name="own", labels={"kind": "own"}, cpu=16)
FLAVORS = [
    define("flavor", "spot", pool="spot"),
    define("flavor", "own", node_labels={"kind": "own"}),
]


def flavored(name="q", spot=2, own=2, **fields):
    listed = [{"name": "spot", "quota": cpus(spot)}, {"name": "own", "quota": cpus(own)}]
    return queue(name, flavors=listed, **fields)


def places(story):
    return [attempt.node for job in story.jobs for attempt in job.attempts]


def test_a_job_gets_the_first_flavor_that_fits_and_runs_on_its_nodes():
    jobs = (submit(name, queue="q", resources={"cpu": 2}, duration=10) for name in "abc")
    story = Story(*FLAVORS, flavored(), *jobs, nodes=nodes(name="decoy", cpu=2) + POOLS)
    assert (places(story), story.starts("c")) == (["spot-0", "own-0", "spot-0"], [10])
    assert [event["flavors"] for event in story.of_type("admitted")] == [
        ["spot"],
        ["own"],
        ["spot"],
    ]


def test_a_job_skips_a_flavor_that_its_selector_or_a_taint_rules_out():
    story = Story(
        define("flavor", "spot", pool="spot", node_taints=["spot"]),
        FLAVORS[1],
        flavored(),
        submit("wary", queue="q"),
        submit("bold", queue="q", tolerations=[{"key": "spot", "operator": "Exists"}]),
        submit("picky", queue="q", node_selector={"kind": "rented"}),
        nodes=POOLS,
    )
    assert places(story) == ["own-0", "spot-0"]
    assert story["picky"].message == (
        "fits no flavor of queue q (spot: the job does not tolerate spot:NoSchedule; "
        "own: it has kind=own, not rented)"
    )


def test_a_flavor_whose_nodes_could_not_hold_the_job_is_passed_over():
    story = Story(
        *FLAVORS,
        flavored(spot=8, own=8),
        submit("big", queue="q", resources={"cpu": 8}),
        nodes=POOLS,
    )
    assert places(story) == ["own-0"]


def test_a_job_that_no_flavor_can_hold_wakes_for_the_first_that_can():
    steps = [
        *FLAVORS,
        flavored(),
        {"command": {"type": "cordon", "node": "spot-0", "pool": "spot"}},
        {"command": {"type": "cordon", "node": "own-0"}},
        submit("a", at=1, queue="q"),
        {"at": 10, "command": {"type": "uncordon", "node": "spot-0", "pool": "spot"}},
    ]
    assert "pool spot has none that is ready" in Story(*steps, nodes=POOLS, until=5)["a"].message
    story = Story(*steps, nodes=POOLS)
    assert (places(story), story.starts("a")) == (["spot-0"], [10])


def test_a_queue_may_prefer_the_next_flavor_to_borrowing_or_preempting_to_the_next_flavor():
    def place(**fields):
        story = Story(
            *FLAVORS,
            flavored(spot=1, preemption={"within_queue": "lower_priority"}, **fields),
            flavored("lender", cohort="lab"),
            submit("low", queue="q", duration=10),
            submit("high", at=1, queue="q", priority=1),
            nodes=POOLS,
        )
        return story["high"].attempts[0].node, story.preempted()

    assert place() == ("own-0", [])
    assert place(when_can_preempt="preempt") == ("spot-0", ["low"])
    assert place(cohort="lab") == ("spot-0", [])
    assert place(cohort="lab", when_can_borrow="try_next_flavor") == ("own-0", [])


def test_a_job_gets_one_flavor_from_each_group_of_resources_that_it_needs():
    gpus = [{"name": model, "quota": {"gpu": {"nominal": 1}}} for model in ("a100", "t4")]
    story = Story(
        define("flavor", "any"),
        *(define("flavor", model, node_labels={"model": model}) for model in ("a100", "t4")),
        queue("q", flavors=[{"name": "any", "quota": cpus(9)}, *gpus]),
        *(submit(name, queue="q", resources={"gpu": 1}) for name in "ab"),
        submit("plain", queue="q"),
        nodes=[g for m in ("a100", "t4") for g in nodes(name=m, labels={"model": m}, cpu=4, gpu=4)],
    )
    flavors = [event["flavors"] for event in story.of_type("admitted")]
    assert (flavors, places(story)[:2]) == (
        [["any", "a100"], ["any", "t4"], ["any"]],
        ["a100-0", "t4-0"],
    )


def test_a_queue_waits_for_its_flavors_which_cannot_be_deleted_under_it():
    steps = [flavored(), submit("a", queue="q"), FLAVORS[0], FLAVORS[1] | {"at": 5}]
    assert Story(*steps, nodes=POOLS, until=1)["a"].message == (
        "waits for flavor own of queue q, which does not exist"
    )
    story = Story(*steps, undefine("flavor", "own", at=9), nodes=POOLS)
    assert (story.starts("a"), story.refusals()) == ([5], ["queue q has quota on flavor own"])


def test_a_job_leaves_a_flavor_that_its_queue_drops_as_its_attempts_end():
    story = Story(
        *FLAVORS,
        flavored(),
        submit("a", queue="q", completions=4, duration=10),
        queue("q", at=5, flavors=[{"name": "own", "quota": cpus(2)}]),
        nodes=POOLS,
    )
    assert (places(story), story.preempted()) == (["spot-0"] * 2 + ["own-0"] * 2, [])


def test_a_change_of_a_flavor_moves_a_job_that_waits_and_stops_none_that_has_a_node():
    story = Story(
        *FLAVORS,
        flavored(spot=8),
        # For these seconds the rescheduler cannot know whether the leased attempt has started.
        {"at": 1, "disconnect": "spot-0", "for": 3},
        submit("leased", at=2, queue="q", resources={"cpu": 4}, duration=10),
        submit("waiting", at=2, queue="q", resources={"cpu": 4}),
        define("flavor", "spot", at=3, pool="default"),
        nodes=POOLS,
    )
    assert (story.states("leased"), story.states("waiting")) == (["succeeded"], ["succeeded"])
    assert (places(story), story.starts("waiting")) == (["spot-0", "own-0"], [3])
