"""Crowds of queues, filed however few they are. A pass skips filed lines unseen, so after each step
every line is looked at, to see that none could have been served."""

from collections import Counter
from random import Random

import pytest

from klamm.admission import filing as quota_filing
from klamm.admission.core import Admission
from klamm.admission.offers import Mode, best_offer
from klamm.scheduler import filing as node_filing
from klamm.scheduler import passes
from klamm.scheduler.core import Scheduler
from klamm.scheduler.turns import Turns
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
        weight=random.choice([1, 2]),
        preemption={
            "within_queue": sometimes("lower_priority", "lower_or_newer_equal_priority"),
            "reclaim_within_cohort": sometimes("lower_priority", "any"),
        },
    )


def crowd(random):
    yield from (define("cohort", name, parent="all") for name in ("left", "right"))
    yield from (some_queue(random, name) for name in NAMES)
    yield queue("idle", cpu=8, cohort="left")
    for number in range(80):
        yield submit(
            f"job-{number}",
            at=random.choice([1, 1, 20]),
            duration=random.randint(5, 40),
            queue=random.choice(NAMES),
            priority=random.choice([0, 0, 0, 1]),
            resources={"cpu": random.choice([1, 2, 4])},
            completions=random.choice([1, 1, 1, 1, 1, 5]),
            timeout=random.choice([None, None, 50]),
        )


def check_admission(core, now_ms):
    for ledger in core._forest.ledgers.values():
        limit = ledger.terms.queue.max_running_jobs
        for shape, line in ledger.lines.items():
            if limit is None or ledger.admitted < limit or shape.held is not None:
                offer = best_offer(ledger.jobs[line[0][-1]], ledger.terms, now_ms)
                assert offer.mode != Mode.FITS, "a line was overlooked"


def check_scheduler(core, now_ms):
    for pool in core._placements.pools.values():
        lines = (line for tenant in pool.waiting.values() for line in tenant.lines.values())
        if pool.name not in core._placements.changed_pools:
            assert not any(pool.seating.find(x, now_ms) for x in lines), "a line was overlooked"


@pytest.fixture
def filed(monkeypatch):
    """Counts the steps after which each service had lines on file."""
    monkeypatch.setattr(quota_filing, "_FEWEST_QUEUES", 0)
    monkeypatch.setattr(quota_filing, "_MOST_FRESH", 0)
    monkeypatch.setattr(node_filing, "_MOST_LOOSE", 0)
    monkeypatch.setattr(passes, "_MANY_QUEUES", 0)
    counts, admit, place = Counter(), Admission.step, Scheduler.step

    def admitting(core, messages, intake, clock):
        batch = admit(core, messages, intake, clock)
        counts["admission"] += any(each._files for each in core._forest.filings.values())
        check_admission(core, clock.now_ms)
        return batch

    def placing(core, messages, intake, clock):
        pools = core._placements.pools.values()
        batch = place(core, messages, intake, clock)
        counts["scheduler"] += any(pool.filing.files for pool in pools)
        check_scheduler(core, clock.now_ms)
        return batch

    monkeypatch.setattr(Admission, "step", admitting)
    monkeypatch.setattr(Scheduler, "step", placing)
    return counts


def play(seed):
    story = Story(*crowd(Random(seed)), nodes=nodes(3, cpu=6))
    waiting = {job.reason for job in story.jobs if job.state != "succeeded"}
    assert waiting <= {"ExceedsQuota"}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_line_is_overlooked(filed, seed):
    play(seed)
    assert filed["admission"]
    assert filed["scheduler"]


@pytest.mark.parametrize("method", [(quota_filing.Filing, "call"), (Turns, "_has_next")])
def test_filed_lines_that_are_never_called_are_noticed(filed, monkeypatch, method):
    monkeypatch.setattr(*method, lambda self: vars(self).get("_queues", ()))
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


def test_filing_changes_nothing_in_the_order_of_fair_share(monkeypatch):
    def starts(most_loose):
        monkeypatch.setattr(node_filing, "_MOST_LOOSE", most_loose)
        random = Random(0)
        steps = [queue(name, weight=random.randint(1, 4)) for name in NAMES]
        for n in range(200):
            fields = {"queue": random.choice(NAMES), "priority": random.choice([0, 0, 0, 1])}
            steps.append(submit(f"job-{n}", 1 + n // 100, random.randint(5, 400), **fields))
        story = Story(*steps, nodes=nodes(cpu=25))
        return {job.id: story.starts(job.id) for job in story.jobs}

    assert starts(0) == starts(len(NAMES))
