"""Faults that were reported against Kueue and Armada. Each test is named for its report."""

import json
from random import Random

from klamm.deduper.core import Deduper
from klamm.local.scripted import ScriptedDriver
from klamm.runtime.core import DEDUPER, RESCHEDULER, SCHEDULER, Clock
from klamm.runtime.memory import MemoryBus
from klamm.scheduler.core import Scheduler
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import Inventory, NodeSpec, Report
from klamm_schemas.topics import ASSIGNED_QUEUES, COMMANDS, LEASES, REPORTS
from tests.support.stories import Story, nodes, order, queue, seconds, submit

RECLAIM = {"reclaim_within_cohort": "any"}
LOWER = {"within_queue": "lower_priority"}
FAIR = {"for_fair_share": True}


def stop_slowly(monkeypatch, *delays_s):
    """Attempts take this long to stop, in turn."""
    delays = iter(delays_s)

    def stop(self, attempt):
        self._timeline.after(1000 * next(delays), lambda: self.end(attempt, "stopped", 143, ""))

    monkeypatch.setattr(ScriptedDriver, "stop", stop)


def long(job_id, name, at=0, cpu=1, **fields):
    return submit(job_id, at, 1000, queue=name, **{"resources": {"cpu": cpu}} | fields)


def test_kueue_804_quota_that_one_victim_frees_admits_one_preemptor(monkeypatch):
    stop_slowly(monkeypatch, 5, 20)
    story = Story(
        *(queue(name, cpu=2, cohort="lab", preemption=RECLAIM) for name in "ab"),
        queue("borrower", cpu=0, cohort="lab"),
        *(long(f"victim-{n}", "borrower", cpu=2) for n in range(2)),
        *(long(name, name, at=10, cpu=2) for name in "ab"),
        until=100,
    )
    assert story.starts("a") + story.starts("b") == [15, 30]


def test_kueue_6947_freed_quota_is_held_for_the_preemptor(monkeypatch):
    stop_slowly(monkeypatch, 5, 20)
    story = Story(
        queue("owner", cpu=4, cohort="lab", preemption=RECLAIM),
        queue("borrower", cpu=0, cohort="lab"),
        *(long(f"victim-{n}", "borrower", cpu=2, priority=9) for n in range(2)),
        long("preemptor", "owner", at=10, cpu=4),
        until=100,
    )
    assert (story.starts("preemptor"), story.preempted()) == ([30], ["victim-0", "victim-1"])
    assert story.starts("victim-0") == story.starts("victim-1") == [0]


def test_kueue_14543_the_victims_that_are_left_after_sparing_are_checked_again():
    """Without its own small job the preemptor's queue would end up level with the other. But the
    other's attempt alone makes room, so the small job stays, and then the queue would be above."""
    story = Story(
        queue("a", preemption=FAIR | LOWER),
        queue("b", preemption=FAIR),
        long("own", "a", priority=-1),
        long("other", "b", cpu=3, completions=2),
        long("preemptor", "a", at=10, cpu=3),
        nodes=nodes(cpu=7),
        until=100,
    )
    assert story.preempted() == []


def test_kueue_6774_shares_are_compared_unrounded():
    story = Story(
        *(queue(name, weight=weight) for name, weight in (("a", 1e9), ("b", 3e9))),
        *(
            submit(name, queue=name, completions=8, resources={"cpu": 0, "seat": 1})
            for name in "ab"
        ),
        nodes=nodes(seat=8),
        until=0.5,
    )
    assert (story["a"].running, story["b"].running) == (2, 6)


def test_kueue_5243_a_job_that_no_node_can_hold_evicts_nobody_and_keeps_no_quota():
    story = Story(
        queue("q", quota={"gpu": {"nominal": 8}}, preemption=LOWER),
        *(long(f"small-{n}", "q", resources={"gpu": 2}) for n in range(4)),
        long("whole", "q", at=10, resources={"gpu": 8}, priority=1),
        order("explain", "whole", at=20),
        long("later", "q", at=1001, resources={"gpu": 2}),
        nodes=nodes(4, cpu=8, gpu=2),
    )
    assert story.simulation.explanations[0].quota.notes == [
        "nobody gives up quota for it, since it fits no node of pool default: it needs gpu 8"
    ]
    assert (story["whole"].reason, story["whole"].attempts) == ("NoNodeFits", [])
    assert (story.preempted(), story.starts("later")) == ([], [1001])


def test_kueue_5243_the_victims_are_those_of_one_node():
    sizes = [(f"job-{node}-{gpus}", node, gpus) for node in range(4) for gpus in (6, 2)]
    story = Story(
        queue("q", quota={"gpu": {"nominal": 32}}, preemption=LOWER),
        *(long(name, "q", at, resources={"gpu": n}, priority=n) for name, at, n in sizes),
        long("whole", "q", at=10, resources={"gpu": 8}, priority=7),
        nodes=nodes(4, cpu=8, gpu=8),
        until=500,
    )
    assert story.starts("whole") == [10]
    assert story.preempted() == ["job-3-2", "job-3-6"]


def test_kueue_1555_a_deleted_job_that_waited_leaves_every_index():
    story = Story(
        queue("q", cpu=1, strategy="strict_fifo"),
        long("running", "q"),
        long("deleted", "q", at=1),
        long("behind", "q", at=2),
        order("delete", "deleted", at=3),
        order("explain", "behind", at=4),
        until=10,
    )
    (explanation,) = story.simulation.explanations
    assert (explanation.quota.place, explanation.quota.waiting) == (1, 1)
    assert not [key for key in story.stored(ASSIGNED_QUEUES) if key.startswith("deleted/")]
    assert json.loads(story.catalog["~use/q"])["waiting_jobs"] == 1


def test_armada_904_nodes_get_a_fresh_timeout_after_an_outage_of_the_scheduler():
    bus, registrations = MemoryBus({SCHEDULER: Scheduler}, Random(0)), []
    bus.listen(LEASES, lambda _, value: registrations.append(json.loads(value)["lost"]))
    inventory = Inventory([NodeSpec("n", (("cpu", 1000),))], [])
    report = Report(pool="p", executor="n", generation=1, seq=1, inventory=inventory)
    bus.produce(REPORTS, "p", encode(report))
    bus.step_all(Clock(0, 0, 0))
    bus.restore(SCHEDULER, 0)
    back_ms = 3_600_000
    for silence_ms, expected in ((29_999, [False]), (30_000, [False, True])):
        bus.step_all(Clock(back_ms + silence_ms, back_ms, back_ms + silence_ms))
        assert registrations == expected


def test_armada_2857_an_id_is_taken_only_in_the_transaction_that_hands_its_job_on():
    bus = MemoryBus({DEDUPER: Deduper}, Random(0))
    handed_on = []
    bus.listen(RESCHEDULER.inbox, lambda _, value: handed_on.extend(json.loads(value)["messages"]))
    command = b'{"type": "submit", "job": {"id": "a", "command": "x"}}'
    bus.produce(COMMANDS, "a", command)
    partition = bus.partitions[DEDUPER, 0]
    records = {COMMANDS.name: list(bus.unread[COMMANDS.name, 0])}
    aborted = partition.seal(partition.step(records, Clock(0, 0, 0)))
    assert {topic for topic, _ in aborted} == {DEDUPER.state.name, RESCHEDULER.inbox.name}
    bus.restore(DEDUPER, 0)
    bus.produce(COMMANDS, "a", command)
    bus.step_all(Clock(0, 0, 0))
    assert [message["type"] for message in handed_on] == ["create", "repeated"]
    assert handed_on[0]["uid"] == handed_on[1]["uid"]


def test_armada_3845_one_queues_limit_bans_no_shape_for_the_others():
    story = Story(
        queue("full", cpu=0, cohort="lab", max_running_jobs=0),
        queue("free", cpu=1, cohort="lab"),
        *(submit(name, queue=name) for name in ("full", "free")),
    )
    assert (story.starts("full"), story.starts("free")) == ([], [0])


def test_armada_3845_nor_does_one_queues_lack_of_a_preemption_policy():
    story = Story(
        queue("meek"),
        queue("bold", preemption=FAIR),
        long("hog", "default", completions=3),
        *(long(name, name, at=1) for name in ("meek", "bold")),
        nodes=nodes(cpu=3),
        until=5,
    )
    assert (story.starts("meek"), story.starts("bold")) == ([], [1])


def test_armada_4232_a_gang_that_is_placed_and_preempted_at_once_never_starts_in_part():
    story = Story(
        queue("q", preemption=LOWER),
        long("blocker", "q", cpu=1, priority=5, completions=4) | {"duration": 10},
        long("gang", "q", at=1, completions=4, gang=True),
        long("high", "q", at=10, priority=1) | {"duration": 10},
        nodes=nodes(2, cpu=2),
        until=100,
    )
    rounds = {}
    for attempt in story["gang"].attempts:
        rounds.setdefault(attempt.number, []).append((attempt.state, attempt.started_at))
    assert all(members == members[:1] * 4 for members in rounds.values())
    assert (story.starts("high"), seconds(story["gang"].attempts[-1].started_at)) == ([10], 20)
