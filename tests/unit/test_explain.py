from klamm.view.catalog import Catalog
from klamm.wording.explain import explanation_page
from tests.support.stories import Story, nodes, order, queue, submit


def explained(job_id, *steps, **options):
    story = Story(*steps, order("explain", job_id, at=20), until=21, **options)
    return explanation_page(story.simulation.explanations[0]).splitlines()


def test_which_quota_is_short_by_how_much_and_who_is_ahead():
    assert explained(
        "second",
        queue("q", cpu=4, cohort="lab", strategy="strict_fifo"),
        queue("lender", cpu=2, cohort="lab"),
        submit("running", queue="q", resources={"cpu": 5}, duration=100),
        *(
            submit(name, at=1, queue="q", resources={"cpu": 3})
            for name in ("first", "second", "third")
        ),
    ) == [
        "second is queued: waits for quota in queue q: "
        "it needs cpu 3 of a quota of 4 (6 with borrowing), "
        "and the jobs ahead of it to start first",
        "",
        "Quota in queue q: it has 0 of 1 slots",
        "  cpu is short by 2: it needs 3, and 1 is available (the queue uses 5 of a nominal 4)",
        "  the queue is strict_fifo, and job first is at its head",
        "  it is number 2 of 3 in line, at priority 0",
    ]


def test_a_queue_within_its_quota_is_told_that_the_rest_is_lent():
    lines = explained(
        "own",
        *(queue(name, cpu=4, cohort="lab") for name in ("q", "borrower")),
        submit("greedy", queue="borrower", resources={"cpu": 8}, duration=100),
        submit("own", at=1, queue="q"),
    )
    assert (
        "  the rest of its cpu is lent or promised to other jobs of cohort lab; "
        "reclaim_within_cohort would take it back"
    ) in lines


def test_how_many_nodes_fail_on_what_and_what_is_reserved():
    cluster = (
        nodes(2, cpu=4) + nodes(3, name="tiny", cpu=1) + nodes(name="odd", cpu=4, taints="odd")
    )
    steps = [
        submit("running", completions=2, resources={"cpu": 2.5}, duration=100, timeout=100),
        submit("large", at=1, resources={"cpu": 4}),
        submit("small", at=2, resources={"cpu": 1.5}, completions=2, duration=100),
    ]
    assert explained("large", *steps, nodes=cluster)[5:] == [
        "Nodes in pool default: 1 of its attempts wait for one",
        "  3 of 6 nodes: it needs cpu 4",
        "  2 of 6 nodes: cpu 4 is not free",
        "  1 of 6 nodes: it needs a toleration of odd:NoSchedule",
        "  it has reserved n-1, and expects room there at 2026-01-01T00:02:10.000Z",
        "  it is number 1 of 2 in its queue's line for nodes",
        "  queue default has 43% of the pool, and a fair share of 100%",
    ]
    assert "  1 of 6 nodes: held for job large" in explained("small", *steps, nodes=cluster)


def test_who_preempted_it():
    lines = explained(
        "low",
        queue("q", cpu=1, preemption={"within_queue": "lower_priority"}),
        submit("low", queue="q", duration=100),
        submit("high", at=5, queue="q", priority=3, duration=100),
    )
    assert lines[-1] == (
        "It was last preempted because job high, of priority 3, needed its quota in queue q."
    )


def test_the_catalog_has_each_queues_use_borrowing_and_share_while_it_has_work():
    steps = [
        queue("a", cpu=2, cohort="lab", weight=3),
        queue("b", cpu=4, cohort="lab"),
        submit("a", queue="a", completions=5, resources={"memory": "1Gi"}, duration=10),
        submit("b", queue="b", duration=10),
        submit("waits", at=1, queue="b", resources={"cpu": 2}),
    ]

    def statuses(until):
        story = Story(*steps, nodes=nodes(cpu=10, memory="64Gi"), until=until)
        return {queue.name: status for queue, status in Catalog(story.catalog).queues(0)}

    a, b, _ = statuses(5).values()
    assert [(r.resource, r.nominal, r.used, r.borrowed) for r in a.resources] == [
        ("cpu", "2", "5", "3"),
        ("memory", None, "5Gi", "0"),
    ]
    assert [(s.share, s.fair_share) for s in (*a.shares, *b.shares)] == [(0.5, 0.75), (0.1, 0.25)]
    assert (b.admitted_jobs, b.waiting_jobs) == (1, 1)
    done = statuses(None)["a"]
    assert (done.shares, [r.used for r in done.resources]) == ([], ["0"])


def test_the_priority_is_the_one_that_counts():
    lines = explained(
        "held",
        queue("q", cpu=1),
        submit("running", queue="q", duration=100),
        submit("held", at=1, queue="q", priority=9),
        queue("q", at=5, cpu=1, max_priority=2),
    )
    assert "  it is number 1 of 1 in line, at priority 2" in lines


def test_a_job_whose_only_node_is_cordoned_waits_for_one():
    cordon = {"command": {"type": "cordon", "node": "n-0"}}
    story = Story(cordon, submit("a", at=1), order("explain", "a", at=2))
    (explanation,) = story.simulation.explanations
    assert explanation.nodes.pending == 1
    assert explanation_page(explanation).splitlines() == [
        "a is queued: waits for a node: pool default has none that is ready",
        "",
        "Nodes in pool default: it waits for one to join, to come back or to be uncordoned",
    ]


def test_the_faults_of_different_nodes_are_told_apart():
    job = submit("a", resources={"cpu": 3}, node_selector={"zone": "a"})
    small, elsewhere = nodes(cpu=1, labels={"zone": "a"}), nodes(name="m", cpu=4)
    assert explained("a", job, nodes=small + elsewhere) == [
        "a is queued: fits no node of pool default, for reasons that differ from node to node",
        "",
        "Nodes in pool default: it waits for nodes that could hold it",
        "  1 of 2 nodes: it needs cpu 3",
        "  1 of 2 nodes: it needs the label zone=a",
    ]
    assert explained("a", job, nodes=small)[0].endswith("pool default: it needs cpu 3")
