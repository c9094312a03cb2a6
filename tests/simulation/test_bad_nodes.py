"""Bad nodes and bad jobs, while services crash, envelopes come twice and links stall."""

import json
from collections import Counter

import pytest

from klamm.cli.render.node import nodes_table
from klamm.local.scripted import ScriptedOutcome
from klamm.model.node_faults import NO_SCRATCH_SPACE
from klamm.runtime.core import SCHEDULER
from klamm.scheduler.policy import blame
from klamm.view.catalog import Catalog
from klamm_schemas.private.leases import End
from klamm_schemas.topics import CATALOG, EVENTS, PLACEMENTS, partition_of
from tests.release.accepting import check_record
from tests.simulation.cluster import Cluster
from tests.simulation.seeds import SEEDS
from tests.simulation.world import PARTITIONS

RETRIES = {"backoff_limit": 3, "reschedule": {"delay": "1s"}}

FAULTS = {
    "full disk": (("lost", None, f"{NO_SCRATCH_SPACE}: No space left"), "no scratch space"),
    "no program": (("failed", 127, "cannot start x: no such program"), "x does not start there"),
    "no program for the shell": (127, "x fails there but succeeds on other nodes: exit code 127"),
    "wrong results": (1, "x fails there but succeeds on other nodes: exit code 1"),
}
"""How an attempt ends, by an exit code or without having started, and the cause that is shown."""


class _Driver(Cluster.driver_type):
    def launch(self, task):
        fault = self.world.fault_of(task)
        if isinstance(fault, tuple):
            self.known[task.present.attempt] = [task.present, None, None]
            self.ended(End(task.present.attempt, *fault, self.world.timeline.now_ms))
        else:
            self._script = lambda task: (
                ScriptedOutcome(100, fault) if fault else self.world.script(task)
            )
            super().launch(task)


class Ward(Cluster):
    driver_type = _Driver

    def __init__(self, seed, fault_of, spared=()):
        super().__init__(seed)
        self.spared = spared
        """The services that never crash."""
        self.fault_of = fault_of
        self.ends, self.finished, self.explained = [], {}, []
        self.catalog = {}
        self.ever_quarantined = set()
        self.bus.listen(CATALOG, self._on_catalog)

    def fault(self):
        partitions = self.bus.partitions
        self.bus.partitions = {key: p for key, p in partitions.items() if key[0] not in self.spared}
        super().fault()
        self.bus.partitions = partitions | self.bus.partitions

    def submit_many(self, count, duration_s=10, **fields):
        for _ in range(count):
            self.submit("job", duration_s, **fields)

    def finish(self):
        self.run(36_000, until=lambda: len(self.finished) == len(self.jobs))
        self.invariants.check_counts()
        return Counter(self.finished.get(job_id) for job_id in self.jobs)

    def node(self, name):
        catalog = Catalog(self.catalog)
        return next(catalog.with_load(node) for node in catalog.nodes() if node.name == name)

    def length_of_quarantine_ms(self, name):
        stored = self.bus.stored[PLACEMENTS.name, partition_of("default", PARTITIONS)]
        return json.loads(stored[f"~executor/default/{name}"])["quarantines"][name]["length_ms"]

    def restore_schedulers(self):
        for number in range(PARTITIONS):
            self.bus.restore(SCHEDULER, number)

    def _on_event(self, event):
        if event["type"] == "accepted":
            super()._on_event(event)
        elif event["type"] == "attempt_ended":
            self.ends.append(event)
        elif event["type"] == "finished":
            self.finished[event["job_id"]] = event["state"]
        elif event["type"] == "explained":
            self.explained.append(event["explanation"])

    def _on_catalog(self, key, value):
        self.catalog.pop(key.decode(), None)
        self.catalog |= {key.decode(): value} if value else {}
        if key.startswith(b"~executor/"):
            nodes = json.loads(value)["nodes"]
            self.ever_quarantined |= {node["name"] for node in nodes if node["quarantine_cause"]}


def ward_with_a_bad_node(seed, fault, spared=()):
    ward = Ward(seed, lambda task: task.present.node.startswith("bad") and fault, spared)
    ward.add_nodes(1, 4, "bad")
    ward.add_nodes(1, 4, "good")
    return ward


def quarantined_ward(fault):
    """What counts against a node is not stored, so the scheduler is spared until it is enough."""
    ward = ward_with_a_bad_node(0, fault, spared=[SCHEDULER])
    ward.submit_many(16, **RETRIES)
    assert ward.finish() == {"succeeded": 16}
    assert ward.node("bad-0").quarantine_cause
    return ward


each_fault = pytest.mark.parametrize(
    ("seed", "kind"), [(seed, list(FAULTS)[seed % len(FAULTS)]) for seed in range(SEEDS // 2)]
)


@each_fault
def test_a_bad_node_costs_a_job_at_most_one_attempt(seed, kind):
    ward = ward_with_a_bad_node(seed, FAULTS[kind][0])
    ward.add_nodes(1, 2, "bad-too")
    ward.submit_many(20, **RETRIES)
    ward.submit("sweep", 10, completions=6, backoff_limit_per_index=2)
    assert ward.finish() == {"succeeded": 21}
    tries = Counter((end["job_id"], end["index"], end["node"]) for end in ward.ends)
    assert set(tries.values()) == {1}
    assert "good-0" not in ward.ever_quarantined


@each_fault
def test_a_bad_node_is_quarantined_with_its_cause_and_stays_so_after_a_restore(seed, kind):
    fault, cause = FAULTS[kind]
    ward = ward_with_a_bad_node(seed, fault, spared=[SCHEDULER])
    ward.submit_many(24, **RETRIES)
    assert ward.finish() == {"succeeded": 24}
    assert ward.ever_quarantined == {"bad-0"}
    assert cause in ward.node("bad-0").quarantine_cause

    ward.restore_schedulers()
    ward.restart_executor("default/bad-0")
    ward.ends.clear()
    until = ward.node("bad-0").quarantined_until or ""
    ward.submit_many(8)
    assert ward.finish() == {"succeeded": 32}
    assert all(end["ended_at"] >= until for end in ward.ends if end["node"] == "bad-0")
    assert cause in ward.node("bad-0").quarantine_cause


BAD_JOBS = {
    "always fails": lambda ward, task: 1,
    "has no program anywhere": lambda ward, task: FAULTS["no program"][0],
    "is returned by every node": lambda ward, task: ("lost", None, "its pod cannot start"),
    "fails at random": lambda ward, task: int(ward.random.random() < 0.3),
    "fails at first": lambda ward, task: int(task.present.attempt.number == 1),
    "fails during an outage": lambda ward, task: int(ward.now_s < 20),
    "has bad input at its first indexes": lambda ward, task: 127 * (task.present.attempt.index < 3),
}


def play_bad_job(seed, kind):
    def fault_of(task):
        return task.launch.command == "x bad" and BAD_JOBS[kind](ward, task)

    ward = Ward(seed, fault_of, spared=[SCHEDULER])
    ward.add_nodes(3, 4)
    retries = {"backoff_limit_per_index": 2, "reschedule": {"delay": "5s"}}
    for _ in range(5):
        ward.submit("bad", 10, command="x bad", completions=5, **retries)
        ward.submit_many(ward.random.randrange(3), command="x good")
    assert None not in ward.finish()
    assert any(end["state"] != "succeeded" for end in ward.ends)
    assert not ward.ever_quarantined, "a healthy node was quarantined"


@pytest.mark.parametrize("seed", range(max(1, SEEDS // 8)))
@pytest.mark.parametrize("kind", BAD_JOBS)
def test_a_bad_job_quarantines_no_node(kind, seed):
    play_bad_job(seed, kind)


def test_that_check_catches_a_scheduler_that_only_counts_failures(monkeypatch):
    def has_failed_often(streak, case, is_on_trial):
        return streak.failed_first_tries > 2

    monkeypatch.setattr(blame, "is_at_fault", has_failed_often)
    with pytest.raises(AssertionError, match="a healthy node was quarantined"):
        play_bad_job(0, "always fails")


def test_a_program_that_only_one_node_has_leaves_half_of_the_pool_in_service():
    ward = Ward(0, lambda task: task.present.node != "n-0" and FAULTS["no program"][0], [SCHEDULER])
    ward.add_nodes(5, 4)
    ward.submit_many(40, backoff_limit=4, reschedule={"delay": "1s"})
    assert ward.finish() == {"succeeded": 40}
    assert len(ward.ever_quarantined) == 2


def test_jobs_without_retries_are_evidence_too_if_they_never_started():
    ward = ward_with_a_bad_node(0, FAULTS["no program"][0], spared=[SCHEDULER])
    for _ in range(2):
        # All at once, since the bad node would take each one that came alone.
        ward.submit("job", 10, completions=8, parallelism=8, backoff_limit_per_index=0)
        ward.finish()
    assert ward.ever_quarantined == {"bad-0"}


def test_jobs_wait_for_a_lone_node_whose_disk_is_full():
    ward = Ward(0, lambda task: ward.now_s < 2000 and FAULTS["full disk"][0])
    ward.add_nodes(1, 4)
    ward.submit_many(12)
    assert ward.finish() == {"succeeded": 12}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_trial_costs_jobs_nothing_and_ends_the_quarantine_or_doubles_it(kind):
    ward = quarantined_ward(FAULTS[kind][0])
    ward.run(300)
    assert "bad-0 is on trial" in nodes_table([ward.node("bad-0")])
    first_ms = ward.length_of_quarantine_ms("bad-0")

    ward.submit_many(8)
    assert ward.finish() == {"succeeded": 24}
    assert " quarantined  " in nodes_table([ward.node("bad-0")])
    assert ward.length_of_quarantine_ms("bad-0") == 2 * first_ms

    ward.fault_of = lambda task: None
    ward.run(600)
    ward.submit_many(8)
    assert ward.finish() == {"succeeded": 32}
    assert (ward.node("bad-0").state, ward.node("bad-0").quarantine_cause) == ("ready", None)


def test_a_broken_job_still_fails_on_a_node_that_is_on_trial_and_does_not_send_it_back():
    ward = quarantined_ward(1)
    ward.run(300)
    ward.submit("broken", 10, node_selector={"kind": "bad"})
    assert ward.finish()["failed"] == 1
    assert [end["state"] for end in ward.ends[-2:]] == ["lost", "failed"]
    assert ward.node("bad-0").state == "ready"


def test_a_waiting_job_is_told_of_the_quarantine_and_an_operator_can_end_it():
    ward = quarantined_ward(1)
    ward.fault_of = lambda task: None
    pinned = ward.submit("pinned", 10, node_selector={"kind": "bad"})
    ward.run(30)
    ward.command(pinned.id, {"type": "explain", "id": pinned.id})
    ward.run(30)
    (note,) = ward.explained[0]["nodes"]["notes"]
    assert note.startswith("node bad-0 is quarantined until ")

    ward.command("bad-0", {"type": "uncordon", "node": "bad-0"})
    ward.run(60)
    assert ward.finished[pinned.id] == "succeeded"
    assert ward.node("bad-0").quarantine_cause is None


def test_the_release_can_read_all_that_a_quarantine_writes():
    ward = ward_with_a_bad_node(0, FAULTS["full disk"][0])
    written = {}
    for topic in (CATALOG, EVENTS, PLACEMENTS, SCHEDULER.inbox):
        ward.bus.listen(topic, lambda k, v, name=topic.name: written.update({(name, k, v): None}))
    ward.submit_many(5)
    ward.finish()
    assert ward.ever_quarantined
    for topic, key, value in written:
        if value:
            check_record(topic, key.decode(), value)
