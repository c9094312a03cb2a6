"""Instances of the release and of the working tree serve one cluster together, under load."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from threading import Event

import pytest

from klamm.local.names import SERVICES
from tests.release.cluster.instances import assert_no_faults, stop_all
from tests.release.cluster.versions import Version
from tests.support.batches import MarkedBatch
from tests.support.command import KLAMM, write_json
from tests.support.deployment import DECIDERS
from tests.support.waiting import wait_until

# Their names are such that each of two instances of a service gets some of them.
QUEUES = ["a", "b", "c", "d"]
POOLS = ["pool-0", "pool-1"]
PARTITIONS = {"0", "1", "2", "3"}
WITH_PARTITIONS = (*DECIDERS, "projector")
JOBS_PER_S = 8

pytestmark = pytest.mark.timeout(900)


def definitions(revision):
    """One of each kind, with every nested form."""
    found = [
        # The load's flavor stays as it is. When one changes, the release's rescheduler stops the
        # attempts whose start it has not heard of yet, and their jobs run again.
        {"type": "flavor", "name": "any", "tolerations": [{"key": "any"}]},
        {"type": "flavor", "name": "tolerant", "tolerations": [{"key": f"revision-{revision}"}]},
        {"type": "flavor", "name": "tainted", "node_taints": [f"revision={revision}"]},
        {"type": "cohort", "name": "spare", "quota": {"gpu": {"nominal": revision}}},
        {"type": "alias", "name": "short", "queue": QUEUES[revision % len(QUEUES)]},
    ]
    for number, name in enumerate(QUEUES):
        queue = {"type": "queue", "name": name, "cohort": name, "pool": POOLS[number % 2]}
        queue["flavors"] = [{"name": "any", "quota": {"cpu": {"nominal": 4 + revision}}}]
        queue["preemption"] = {"within_queue": "lower_priority"}
        found.append(queue)
    return found


class Upgrade:
    def __init__(self, deployment, release):
        self.deployment = deployment
        self.old = Version("old", release.program, release.interpreter, deployment, POOLS)
        self.new = Version("new", KLAMM, sys.executable, deployment, POOLS)
        self.batch = MarkedBatch(deployment, "load", JOBS_PER_S * 900, QUEUES)
        self.published = 0
        self.revision = 0

    @contextmanager
    def under_load(self):
        is_over = Event()

        def feed():
            while not is_over.wait(1 / JOBS_PER_S):
                self.batch.publish_twice(slice(self.published, self.published + 1))
                self.published += 1

        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(feed)
            try:
                yield
            finally:
                is_over.set()
        feeding.result()
        del self.batch.jobs[self.published :]

    def apply(self, client, gateway):
        self.revision += 1
        path = self.deployment.folder / "definitions.json"
        client.ask(gateway, "apply", write_json(path, definitions(self.revision)))

    def instances(self, name):
        return [v.services[name] for v in (self.old, self.new) if name in v.services]

    def check_that_all_work(self):
        """Every running instance holds partitions, and does some of the work that follows."""
        for name in WITH_PARTITIONS:
            wait_until(lambda n=name: is_shared(self.instances(n)), f"each {name} to have a share")
        working = [instance for name in WITH_PARTITIONS for instance in self.instances(name)]
        before = [work_of(instance) for instance in working]
        self.batch.expect("finished", self.published + 4 * len(QUEUES))
        for instance, done in zip(working, before, strict=True):
            wait_until(lambda i=instance, n=done: work_of(i) > n, f"{instance.label} to work")
        count = len(self.instances("accounting"))
        wait_until(lambda: self._accountants_with_partitions() == count, "accounting to share")

    def _accountants_with_partitions(self):
        group = self.deployment.prefix + "accounting"
        found = self.deployment.outsider.admin.describe_consumer_groups([group])[group].result()
        return sum(bool(member.assignment.topic_partitions) for member in found.members)

    def check_that_each_executor_runs_jobs(self):
        nodes = {executor.label for executor in self.old.executors + self.new.executors}
        outsider = self.deployment.outsider
        # This fills both nodes of its pool, so it needs both executors at once.
        gang = {"command": "true", "gang": True, "completions": 2, "resources": {"cpu": 2}}
        used = set()
        for queue in QUEUES[: len(POOLS)]:
            job_id = f"gang-{queue}-{self.revision}"
            outsider.submit(gang | {"id": job_id, "queue": queue})
            ends = outsider.expect("attempt_ended", 2, job_id=job_id, state="succeeded")
            used |= {end["node"] for end in ends}
        assert used == nodes


def is_shared(instances):
    if not all(instance.is_ready() for instance in instances):
        return False
    shares = [instance.partitions() for instance in instances]
    return all(shares) and sorted(p for share in shares for p in share) == sorted(PARTITIONS)


def work_of(instance):
    if instance.name == "projector":
        return instance.metric("klamm_commit_seconds_count")
    return instance.metric("klamm_decisions_total")


def test_nothing_is_lost_or_doubled_and_no_instance_crashes(deployment, release):
    upgrade = Upgrade(deployment, release)
    old, new = upgrade.old, upgrade.new
    old.start(SERVICES)
    upgrade.apply(old, old)

    with upgrade.under_load():
        # The old deduper decides on definitions, whichever client and gateway they come through.
        new.start(name for name in SERVICES if name != "deduper")
        for client, gateway in product((old, new), repeat=2):
            upgrade.apply(client, gateway)
        new.run_client(gateway=old, queue="a")
        # The old deduper passes over the headers with the login name and the order.
        pair = [{"queue": "strict", "command": "true"}] * 2
        strict = {"type": "queue", "name": "strict", "strategy": "strict_fifo", "pool": POOLS[0]}
        new.ask(new, "submit", "--wait", write_json(deployment.folder / "a.json", [strict, *pair]))

        new.start(["deduper"])
        upgrade.check_that_all_work()
        upgrade.check_that_each_executor_runs_jobs()

        # Now the new deduper does, and the other old services learn them from it.
        old.stop(["deduper"])
        upgrade.apply(new, new)
        stored = new.run_client(gateway=new, queue="a")
        upgrade.check_that_all_work()

        # Old instances restore from what new ones have stored, as when an upgrade is rolled back.
        old.start(["deduper"])
        new.stop(WITH_PARTITIONS)
        upgrade.check_that_all_work()
        old.ask(old, "rerun", stored, "--wait")
        token = new.ask(new, "token", "create", "reader", "--role", "read").stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        answer = deployment.http.get(f"http://{old.address}/v1/token", headers=headers)
        assert answer.json()["name"] == "reader"

        # Of the release, only the executors, the client and the command are left.
        new.start(WITH_PARTITIONS)
        old.stop(list(old.services))
        upgrade.apply(old, new)
        upgrade.check_that_all_work()
        upgrade.check_that_each_executor_runs_jobs()
        old.run_client(gateway=new, queue="a")
        for command in ("list", "queue list", "node list", "usage", "events", f"status {stored}"):
            assert old.ask(new, *command.split()).stdout, command

    upgrade.batch.check_each_ran_once()
    revisions = [e["revision"] for e in deployment.outsider.expect("queue_applied", name="a")]
    assert revisions == list(range(1, upgrade.revision + 1))

    def listed():
        found = old.ask(new, "list", "--state", "succeeded", "--label", "batch=load", "--json")
        return len(json.loads(found.stdout)["jobs"])

    wait_until(lambda: listed() == upgrade.published, "the view to show every job")
    stop_all([*old.executors, *new.executors])
    new.stop(list(new.services))
    assert_no_faults(deployment)
