"""Crowds of queues, indexed however few they are. A cycle skips indexed lines unseen, so after each
step every line is looked at, to see that none could have been served."""

from collections import Counter
from random import Random

import pytest

from klamm.admission.core import Admission
from klamm.admission.policy.nomination import Mode, nominate
from klamm.admission.state import waiting_index as quota_index
from klamm.scheduler.core import Scheduler
from klamm.scheduler.policy import cycle, placement
from klamm.scheduler.policy.order import FairOrder
from klamm.scheduler.state import waiting_index as node_index
from tests.simulation.seeds import SEEDS
from tests.support.stories import Story, cpus, define, nodes, queue, submit

NAMES = [f"q{number}" for number in range(10)]


def some_queue(random, name):
    def sometimes(*choices, otherwise=None):
        return random.choice(choices) if random.random() < 0.2 else otherwise

    limits = {"borrowing_limit": sometimes(0, 3), "lending_limit": sometimes(0, 1)}
    return queue(
        name,
        quota=cpus(random.randint(1, 4), **limits),
        cohort=random.choice(["left", "left", "right"]),
        max_running_jobs=sometimes(1, 2),
        max_running_jobs_per_user=sometimes(1),
        weight=random.choice([1, 2]),
        preemption={
            "within_queue": sometimes("lower_priority", "lower_or_newer_equal_priority"),
            "reclaim_within_cohort": sometimes("lower_priority", "any"),
        },
    )


def crowd(random):
    weight = random.choice([None, 2])
    yield from (define("cohort", name, parent="all", weight=weight) for name in ("left", "right"))
    yield from (some_queue(random, name) for name in NAMES)
    yield queue("idle", cpu=8, cohort="left")
    for number in range(80):
        yield submit(
            f"job-{number}",
            at=random.choice([1, 1, 20]),
            duration=random.randint(5, 40),
            queue=random.choice(NAMES),
            user=random.choice(["ada", "bob"]),
            priority=random.choice([0, 0, 0, 1]),
            resources={"cpu": random.choice([1, 2, 4])},
            completions=random.choice([1, 1, 1, 1, 1, 5]),
            timeout=random.choice([None, None, 50]),
        )


def check_admission(state, now_ms):
    for each in state.trees.queues.values():
        if each.config.tree.proposals.open:
            # Each answer has every line tried again.
            continue
        for shape, line in each.lines.items():
            if not each.holds_back(shape):
                nomination = nominate(each.jobs[line[0].uid], each.config, now_ms)
                assert nomination.mode != Mode.FITS, "a line was overlooked"


def check_scheduler(state, now_ms):
    for pool in state.pools.values():
        if pool.name in state.changed_pools:
            continue
        for each in pool.waiting.values():
            for line in each.lines.values():
                for node, _ in placement.find(line, pool, now_ms).assignments:
                    # One line of a kind is tried for reserved room, though predictions differ.
                    holds = pool.holds.on.get(node, ())
                    assert any(hold.forecast for hold in holds), "a line was overlooked"


@pytest.fixture
def indexed(monkeypatch):
    """Counts the steps after which each service had lines in its index."""
    monkeypatch.setattr(quota_index, "FEW_QUEUES", 0)
    monkeypatch.setattr(quota_index, "_MOST_UNEXAMINED", 0)
    monkeypatch.setattr(node_index, "_MOST_UNINDEXED", 0)
    monkeypatch.setattr(cycle, "_MANY_QUEUES", 0)
    counts, admit, place = Counter(), Admission.step, Scheduler.step

    def admitting(core, messages, intake, clock):
        batch = admit(core, messages, intake, clock)
        counts["admission"] += any(index.groups for index in core.state.trees.indexes.values())
        check_admission(core.state, clock.now_ms)
        return batch

    def placing(core, messages, intake, clock):
        pools = core.state.pools.values()
        batch = place(core, messages, intake, clock)
        counts["scheduler"] += any(
            b.by_kind for pool in pools for b in pool.index.branches.values()
        )
        check_scheduler(core.state, clock.now_ms)
        return batch

    monkeypatch.setattr(Admission, "step", admitting)
    monkeypatch.setattr(Scheduler, "step", placing)
    return counts


def play(seed):
    story = Story(*crowd(Random(seed)), nodes=nodes(3, cpu=6))
    waiting = {job.reason for job in story.jobs if job.state != "succeeded"}
    assert waiting <= {"ExceedsQuota"}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_line_is_overlooked(indexed, seed):
    play(seed)
    assert indexed["admission"]
    assert indexed["scheduler"]


@pytest.mark.parametrize(
    "method", [(quota_index.WaitingIndex, "wake_next"), (FairOrder, "_join_indexed_queues")]
)
def test_indexed_lines_that_are_never_woken_are_noticed(indexed, monkeypatch, method):
    monkeypatch.setattr(*method, lambda *_: ())
    with pytest.raises(AssertionError, match="a line was overlooked"):
        play(0)


def test_among_many_queues_a_search_for_victims_that_failed_is_made_again():
    policy = {"for_fair_share": True}
    names = [f"q{number}" for number in range(40)]
    steps = [queue("hog", min_runtime=30), *(queue(name, preemption=policy) for name in names)]
    steps.append(submit("hog", 1, 1000, queue="hog", completions=82))
    steps += [submit(name, 2, 100, queue=name) for name in names]
    story = Story(*steps, nodes=nodes(cpu=82))
    assert {story.starts(name)[0] for name in names} == {31}


@pytest.mark.parametrize("cohorts", [[None], [None, "top", "left", "right", "deep"]])
def test_the_index_changes_nothing_in_the_order_of_fair_share(monkeypatch, cohorts):
    def starts(most_unindexed):
        monkeypatch.setattr(node_index, "_MOST_UNINDEXED", most_unindexed)
        random = Random(0)
        parents = {"left": "top", "right": "top", "deep": "left"}
        steps = [define("cohort", name, parent=above, weight=2) for name, above in parents.items()]
        for name in NAMES:
            steps.append(queue(name, weight=random.randint(1, 4), cohort=random.choice(cohorts)))
        for n in range(200):
            fields = {"queue": random.choice(NAMES), "priority": random.choice([0, 0, 0, 1])}
            steps.append(submit(f"job-{n}", 1 + n // 100, random.randint(5, 400), **fields))
        story = Story(*steps, nodes=nodes(cpu=25))
        return {job.id: story.starts(job.id) for job in story.jobs}

    assert starts(0) == starts(len(NAMES))
