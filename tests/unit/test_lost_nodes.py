import json

from klamm.executor.watchdog import Watchdog
from klamm.runtime.core import SCHEDULER, Clock
from klamm_schemas.private.leases import Registration
from klamm_schemas.topics import PLACEMENTS, REPORTS
from tests.support.stories import Story, exits, order, seconds, submit

NODES = [{"name": "n", "count": 2, "resources": {"cpu": 2}}]
FENCED = {"stop_after_disconnect": "2m", "stop_grace": "30s", "duration": 1000}


def cut(at, outage=None, node="n-0"):
    return {"at": at, "disconnect": node, "for": outage}


def node_order(verb, at, node="n-0"):
    return {"at": at, "command": {"type": verb, "node": node}}


def test_each_lost_attempt_points_to_its_own_follow_up_due_after_the_time_and_the_grace():
    steps = [submit("a", completions=2, **FENCED), cut(10), order("retry", "a", at=50)]
    job = Story(*steps, nodes=NODES, until=60)["a"]
    assert [(a.state, a.follow_up_id) for a in job.attempts] == [
        ("lost", f.id) for f in job.follow_ups
    ]
    assert [(f.index, seconds(f.due_at)) for f in job.follow_ups] == [(0, 160), (1, 160)]
    story = Story(*steps, nodes=NODES)
    assert (story.starts("a"), story["a"].failed) == ([0, 160, 0, 160], 0)


def test_the_replacement_starts_as_soon_as_the_returning_node_confirms_the_death():
    assert Story(submit("a", **FENCED), cut(10, 50), nodes=NODES).starts("a") == [0, 60]


def test_a_lease_that_a_returning_node_never_launched_holds_nothing_up():
    assert Story(cut(0, 40), submit("a", at=1, **FENCED)).starts("a") == [40]


def test_an_attempt_that_its_own_node_stopped_is_lost_and_never_complete():
    step = submit("a", stop_after_disconnect=5, duration=20)
    lost, again = Story(step, cut(1, 10), nodes=NODES)["a"].attempts
    assert (lost.state, seconds(lost.ended_at), seconds(again.started_at)) == ("lost", 6, 11)
    assert lost.follow_up_id


def test_a_job_that_keeps_losing_its_nodes_ends():
    outages = [cut(100 * number + 1, 50) for number in range(20)]
    job = Story(submit("a", duration=1000), *outages)["a"]
    assert (job.state, len(job.attempts), job.failed) == ("failed", 11, 1)


def test_a_retry_prefers_another_node_but_takes_the_same_one():
    step = submit("a", backoff_limit=1, runs={0: exits(1)})
    assert [a.node for a in Story(step, nodes=NODES)["a"].attempts] == ["n-0", "n-1"]
    assert [a.node for a in Story(step)["a"].attempts] == ["n-0", "n-0"]


def test_a_cordoned_node_finishes_what_it_has_and_takes_no_more_until_it_is_uncordoned():
    story = Story(
        submit("old", duration=10),
        node_order("cordon", 1),
        submit("new", at=2),
        node_order("uncordon", 50),
    )
    assert ([a.state for a in story["old"].attempts], story.starts("new")) == (["succeeded"], [50])


def test_a_cordon_outlasts_a_node_that_is_forgotten():
    day = 86_400
    steps = [node_order("cordon", 1), cut(2, 3 * day), submit("wakes", at=2 * day)]
    assert not Story(*steps, until=2.5 * day).catalog.get("~executor/default/n-0")
    assert Story(*steps, node_order("uncordon", 4 * day)).starts("wakes") == [4 * day]


def test_a_forgotten_node_can_be_uncordoned_and_then_leaves_nothing_behind():
    day = 86_400
    steps = [node_order("cordon", 1), cut(2), submit("wakes", at=2 * day)]
    assert "~executor/default/n-0" in Story(*steps).stored(PLACEMENTS)
    story = Story(*steps, node_order("uncordon", 3 * day))
    assert story.of_type("node_uncordoned")
    assert "~executor/default/n-0" not in story.stored(PLACEMENTS)


def test_a_drain_moves_attempts_at_no_cost():
    story = Story(
        submit("a", duration=10),
        node_order("drain", 1),
        node_order("drain", 1, "nope"),
        nodes=NODES,
    )
    assert [(a.state, a.node) for a in story["a"].attempts] == [
        ("preempted", "n-0"),
        ("succeeded", "n-1"),
    ]
    assert story.of_type("not_found")[0]["message"] == "there is no node nope in pool default"


def test_an_acknowledgement_after_a_long_break_counts_only_once_the_scheduler_confirms():
    renewals, now_s = [], 0
    watchdog = Watchdog(renewals.append, lambda: now_s)

    def beat(seq):
        watchdog.sending()
        watchdog.acknowledged(seq)

    def confirm(seq):
        watchdog.confirmed(Registration(generation=1, lost=False, seq=seq, timeout_ms=30_000))

    beat(1)
    confirm(1)
    now_s = 10
    beat(2)
    now_s = 40
    beat(3)
    confirm(2)
    assert renewals == [0, 10]
    confirm(4)
    assert renewals == [0, 10, 40]


def test_a_report_that_is_repeated_after_a_restore_loses_no_attempt():
    story = Story(submit("a", at=1, duration=100), until=5)
    bus, stored = (
        story.simulation.bus,
        json.loads(story.stored(PLACEMENTS)["~executor/default/n-0"]),
    )
    first = {"pool": "default", "executor": "n-0", "generation": stored["generation"], "seq": 1}
    first |= {"ends": [], "inventory": {"nodes": stored["nodes"], "present": []}}
    for seq, ends in ((1, []), (1000, ["lost"])):
        bus.restore(SCHEDULER, 0)
        bus.produce(REPORTS, "default", json.dumps(first | {"seq": seq}).encode())
        while bus.step_all(Clock(story.simulation.timeline.now_ms, 0, 0)):
            pass
        assert [event["state"] for event in story.of_type("attempt_ended")] == ends
