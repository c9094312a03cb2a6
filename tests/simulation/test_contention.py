"""Seeded crowds of jobs under every mix of policies, with more quota than nodes.

Messages take no time here, so jobs that take slots or nodes from each other in a ring would keep
the clock from moving.
"""

from collections import Counter
from random import Random

import pytest

from klamm.admission.handlers import grants
from klamm.admission.state import queues
from klamm.scheduler.handlers import leases
from tests.simulation.seeds import SEEDS
from tests.support.stories import Story, nodes, queue, submit

RING_SEED = 2


def crowd(random):
    for name in "abc":
        preemption = {
            "within_queue": random.choice(
                ["never", "lower_priority", "lower_or_newer_equal_priority"]
            ),
            "reclaim_within_cohort": (reclaim := random.choice(["never", "lower_priority", "any"])),
            "for_fair_share": random.random() < 0.5,
        }
        if reclaim != "never" and random.random() < 0.3:
            preemption["borrow_within_cohort"] = {"policy": "lower_priority"}
        fields = {"weight": random.choice([0, 1, 2]), "min_runtime": random.choice([0, 0, 15])}
        yield queue(name, cpu=random.randint(4, 8), cohort="lab", preemption=preemption, **fields)
    for number in range(8):
        size = {
            "completions": random.choice([1, 4, 12]),
            "resources": {"cpu": random.choice([1, 2, 4])},
        }
        if random.random() < 0.2:
            size = {"completions": 3, "gang": True}
        fields = {"queue": random.choice("abc"), "priority": random.randrange(3)}
        fields |= {"preemptible": random.random() < 0.9, "timeout": random.choice([None, 120])}
        at, duration = random.choice([1, 10, 30]), random.choice([10, 100])
        yield submit(f"job-{number}", at, duration, **size, **fields)


@pytest.fixture
def play(monkeypatch):
    decisions = Counter()

    def count(now_ms):
        decisions[now_ms] += 1
        assert decisions[now_ms] < 500, "it spins"

    admit, lease = grants.admit, leases.lease

    def admitting(tree, job, nomination, now_ms, *rest):
        count(now_ms)
        return admit(tree, job, nomination, now_ms, *rest)

    def leasing(state, job, assignments, batch):
        count(batch.now_ms)
        lease(state, job, assignments, batch)

    monkeypatch.setattr(grants, "admit", admitting)
    monkeypatch.setattr(leases, "lease", leasing)

    def play(seed):
        decisions.clear()
        steps = list(crowd(Random(seed)))
        story = Story(*steps, nodes=nodes(cpu=6) + nodes(name="small", cpu=2))
        assert {(job.state, job.failed) for job in story.jobs} == {("succeeded", 0)}
        jobs = (step["command"]["job"] for step in steps[3:])
        assert not {job["id"] for job in jobs if not job["preemptible"]} & set(story.preempted())

    return play


@pytest.mark.parametrize("seed", range(4 * SEEDS))
def test_every_job_succeeds_at_no_cost_to_its_retries(play, seed):
    play(seed)


def test_a_ring_would_spin_if_jobs_could_have_others_yield_without_end(play, monkeypatch):
    monkeypatch.setattr(queues, "_MOST_ASKS", 10**9)
    with pytest.raises(AssertionError, match="it spins"):
        play(RING_SEED)
