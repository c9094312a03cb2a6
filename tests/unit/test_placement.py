from hypothesis import given
from hypothesis import strategies as st

from klamm.scheduler.state import spans
from klamm.scheduler.state.jobs import Placement
from klamm.scheduler.state.nodes import Node, Nodes
from klamm_schemas.private.leases import AttemptId, NodeSpec
from klamm_schemas.private.records import PlacementRecord
from klamm_schemas.private.spec import Needs
from tests.support.stories import Story, queue, seconds, submit

TWO_NODES = [{"name": "n", "count": 2, "resources": {"cpu": 1}}]


def test_an_attempt_goes_to_the_fullest_node_that_fits():
    nodes = [
        {"name": "gpu", "resources": {"cpu": 2, "gpu": 1}},
        {"name": "large", "resources": {"cpu": 8}, "labels": {"zone": "b"}},
        {"name": "small", "resources": {"cpu": 2}},
    ]
    story = Story(
        submit("plain"),
        submit("big", resources={"cpu": 4}),
        submit("gpu", resources={"nvidia.com/gpu": 1}),
        submit("picky", node_selector={"zone": "b"}),
        nodes=nodes,
    )
    assert [job.attempts[0].node for job in story.jobs] == [
        "small-0",
        "large-0",
        "gpu-0",
        "large-0",
    ]


def test_a_full_pool_serves_by_priority_and_then_by_age():
    steps = [
        submit("first", completions=2, duration=10),
        submit("old", at=1, completions=2),
        submit("urgent", at=2, priority=1),
    ]
    waiting = Story(*steps, nodes=TWO_NODES, until=5)["urgent"]
    assert (waiting.state, waiting.message) == ("queued", "waits for room in pool default")
    assert [attempt.state for attempt in waiting.attempts] == ["pending"]
    story = Story(*steps, nodes=TWO_NODES)
    assert (story.starts("urgent"), story.starts("old")) == ([10], [10, 11])


def test_a_job_follows_its_queue_to_another_pool():
    steps = [queue("q", pool="empty"), submit("a", queue="q"), queue("q", at=10)]
    assert (
        Story(*steps, until=5)["a"].message == "waits for a node: pool empty has none that is ready"
    )
    assert Story(*steps).starts("a") == [10]


def test_an_attempt_on_a_silent_node_is_lost_and_runs_again_at_no_cost():
    story = Story(submit("a", duration=100), {"at": 5, "disconnect": "n-0"}, nodes=TWO_NODES)
    lost, again = story["a"].attempts
    assert (lost.state, seconds(lost.ended_at), again.node) == ("lost", 35, "n-1")
    assert (story["a"].state, story["a"].failed) == ("succeeded", 0)


def test_a_short_outage_loses_nothing():
    story = Story(submit("a", duration=10), {"at": 5, "disconnect": "n-0", "for": 29})
    assert [attempt.state for attempt in story["a"].attempts] == ["succeeded"]


def test_what_a_lost_node_reports_on_its_return_changes_nothing():
    story = Story(submit("a", duration=40), {"at": 1, "disconnect": "n-0", "for": 60})
    assert [attempt.state for attempt in story["a"].attempts] == ["lost", "succeeded"]
    assert (story.starts("a"), story["a"].succeeded) == ([0, 61], 1)


amounts = st.fixed_dictionaries({name: st.integers(0, 4) for name in ("cpu", "gpu", "memory")})


@given(st.lists(amounts, max_size=12), amounts)
def test_best_fit_agrees_with_a_look_at_every_node(capacities, wanted):
    nodes = Nodes("pool")
    for number, capacity in enumerate(capacities):
        nodes.add(
            Node(
                "executor", NodeSpec(str(number), tuple((n, 1000 * a) for n, a in capacity.items()))
            )
        )
    fitting = [
        node
        for node in nodes.by_key.values()
        if all(node.room.free[n] >= 1000 * a for n, a in wanted.items())
    ]
    needs = Needs(tuple((name, 1000 * amount) for name, amount in wanted.items() if amount))
    assert list(nodes.with_room(needs)) == sorted(fitting, key=lambda node: node.slack)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.lists(st.integers(0, 8)))
def test_best_fit_follows_what_is_placed_and_removed(cpus, moves):
    nodes, placed, needs = Nodes("pool"), [], Needs((("cpu", 1000),))
    for number, count in enumerate(cpus):
        nodes.add(Node("executor", NodeSpec(str(number), (("cpu", 1000 * count),))))
    for number, move in enumerate(moves):
        with_room = (node for node in nodes.by_key.values() if node.room.free["cpu"])
        fitting = sorted(with_room, key=lambda node: node.slack)
        assert list(nodes.with_room(needs)) == fitting
        if move > 5 and placed:
            nodes.remove_placement(placed.pop(move % len(placed)))
        elif fitting:
            key = fitting[move % len(fitting) if move < 3 else 0].key
            record = PlacementRecord(node=key.name, resources_milli=needs.resources_milli)
            placed.append(Placement(AttemptId("u", number, 1), record, key, None, ""))
            nodes.add_placement(placed[-1])


@given(st.sets(st.integers(0, 20)))
def test_splitting_spans_loses_and_doubles_no_attempt(indexes):
    def attempts(found):
        return [(i, number) for first, last, number in found for i in range(first, last + 1)]

    whole = [(0, 5, 1), (6, 6, 3), (10, 15, 2)]
    kept, taken = spans.split(whole, indexes)
    assert attempts(taken) == [a for a in attempts(whole) if a[0] in indexes]
    assert attempts(kept) == [a for a in attempts(whole) if a[0] not in indexes]
