"""Several instances of each deciding service."""

import signal

import pytest

from tests.support.batches import MarkedBatch
from tests.support.deployment import DECIDERS, Deployment
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

NAMES = ["a", "b", "c", "d"]
POOLS = ["pool-0", "pool-1"]
DECISIONS = "klamm_decisions_total"


@pytest.fixture(scope="module")
def scaled(servers, tmp_path_factory):
    with Deployment(servers, tmp_path_factory.mktemp("scaled")) as deployment:
        for name in DECIDERS * 2:
            deployment.spawn(name, instance="")
        for pool in POOLS:
            deployment.spawn("executor", pool=pool)
        wait_until_shared(deployment)
        for number, name in enumerate(NAMES):
            queue = {"name": name, "cohort": name, "pool": POOLS[number % 2]}
            queue["quota"] = {"cpu": {"nominal": 6}}
            deployment.outsider.send({"type": "apply_queue", "queue": queue})
        yield deployment


def running(deployment, name):
    return [i for i in deployment.instances if i.name == name and i.process.poll() is None]


def wait_until_shared(deployment):
    def is_shared(instances):
        if not all(instance.is_ready() for instance in instances):
            return False
        shares = [instance.partitions() for instance in instances]
        return all(shares) and sorted(p for share in shares for p in share) == list("0123")

    for name in DECIDERS:
        wait_until(lambda name=name: is_shared(running(deployment, name)), f"{name}s to share")


def check_all_work(deployment, name):
    instances = [instance for name in DECIDERS for instance in running(deployment, name)]
    before = [instance.metric(DECISIONS) for instance in instances]
    batch = MarkedBatch(deployment, name, 100, NAMES)
    batch.publish_twice()
    batch.check_each_ran_once()
    idle = [i.log.name for i, n in zip(instances, before, strict=True) if i.metric(DECISIONS) == n]
    assert (len(instances), idle) == (8, [])


def test_two_instances_of_each_service_both_work(scaled):
    check_all_work(scaled, "shared")


def test_no_job_is_lost_or_doubled_as_a_third_joins_and_leaves(scaled):
    batch, published = MarkedBatch(scaled, "churn", 2000, NAMES), 0

    def feed():
        nonlocal published
        batch.publish_twice(slice(published, published + 5))
        published += 5

    thirds = [scaled.spawn(name, instance="") for name in DECIDERS]
    wait_until(lambda: feed() or all(t.is_ready() and t.partitions() for t in thirds), "joins")
    for third in thirds:
        third.process.terminate()
    wait_until(lambda: feed() or all(t.process.poll() == 0 for t in thirds), "clean exits")
    del batch.jobs[published:]
    batch.check_each_ran_once()
    wait_until_shared(scaled)
    check_all_work(scaled, "after")


def test_a_zombie_that_wakes_after_its_partitions_moved_does_no_harm(scaled):
    batch = MarkedBatch(scaled, "zombie", 300, NAMES)
    zombies = [running(scaled, name)[0] for name in DECIDERS]
    batch.publish_twice(slice(200))
    batch.expect("finished", 10)
    for zombie in zombies:
        zombie.process.send_signal(signal.SIGSTOP)
    batch.expect("finished", 200)
    for zombie in zombies:
        zombie.process.send_signal(signal.SIGCONT)
    batch.publish_twice(slice(200, 300))
    batch.check_each_ran_once()
    wait_until_shared(scaled)
    check_all_work(scaled, "woken")
