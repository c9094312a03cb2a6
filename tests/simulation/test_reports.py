"""Reports that are broken, or merely odd, among those of a cluster under load and faults."""

import json
from contextlib import suppress
from types import SimpleNamespace

import pytest

from klamm.executor.agent import FencedError
from klamm.local.scripted import ScriptedOutcome
from klamm.runtime.core import SCHEDULER
from klamm.runtime.kafka.clients import MAX_RECORD_BYTES
from klamm.view.catalog import Catalog
from klamm_schemas.private.leases import End
from klamm_schemas.status import AttemptUsage
from klamm_schemas.topics import (
    CATALOG,
    DEAD_LETTERS,
    EVENTS,
    PLACEMENTS,
    REPORTS,
    TOPICS,
    partition_of,
)
from tests.simulation.seeds import SEEDS
from tests.simulation.users import NODES, endless_job
from tests.simulation.world import PARTITIONS, World

ODD_NUMBERS = [0, -1, 1, 500, 2**31, 2**63 - 1, -(2**63), 10**30, -(10**30)]
ODD_TEXTS = ["", "/", "a/b", "~executor", "~queue", "\0", "é", "x" * 300, "a", "gpu", "lost"]
ODD_VALUES = [None, True, 1.5, "1", [], {}, [[]], "\ud800"]

NODE = {"name": "odd", "resources_milli": [["cpu", 2000], ["gpu", 2000]], "taints": []}
STRAY = {"attempt": ["u", 0, 1], "node": "odd", "resources_milli": [["gpu", 400]], "gpus": [0]}
USAGE = {"cpu_seconds": 1, "max_memory_bytes": 1024}


def report(nodes=(NODE,), present=(), **fields):
    inventory = {"nodes": list(nodes), "present": list(present)}
    head = {"pool": "default", "executor": "odd", "generation": 1, "seq": 1}
    return head | {"inventory": inventory} | fields


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def mutated(random, data):
    """Mostly within its types, so that it gets past the parser."""
    for _ in range(random.choice([0, 1, 1, 1, 2])):
        parent, key = random.choice(list(places_in(data)))
        value = parent[key]
        if random.random() < 0.1:
            parent[key] = json.loads(json.dumps(random.choice(ODD_VALUES)))
        elif isinstance(value, bool):
            parent[key] = not value
        elif isinstance(value, int):
            parent[key] = random.choice([*ODD_NUMBERS, value + 1, value - 1])
        elif isinstance(value, str):
            parent[key] = random.choice(ODD_TEXTS)
        elif isinstance(value, list):
            parent[key] = random.choice([value * 2, value[1:], value[::-1]])
    text = json.dumps(data).encode()
    return text[: random.randrange(len(text))] if random.random() < 0.03 else text


class Fuzzed(World):
    def __init__(self, seed):
        super().__init__(seed)
        self.seen = SimpleNamespace(letters=[], catalog={}, accepted=set(), finished={})
        self.bus.listen(DEAD_LETTERS, lambda _, value: self.seen.letters.append(json.loads(value)))
        self.bus.listen(EVENTS, lambda _, value: self._on_event(json.loads(value)))
        self.bus.listen(CATALOG, self._on_catalog)
        for topic in set(TOPICS) - {REPORTS}:
            self.bus.listen(topic, self._check_size)
        # No executor reads the leases of one that a report has made up.
        wake = self.links.wake
        self.links.wake = lambda address: address in self.nodes and wake(address)
        for node in NODES:
            self.add_node(*node)
        self.settle()

    def submit(self, job_id):
        job = endless_job(self.random, job_id) | {"queue": "default", "parallelism": None}
        self.command(job_id, {"type": "submit", "job": job | {"backoff_limit": 1}})

    def some_report(self):
        """A real one, or one that speaks of the attempts of real jobs."""
        random = self.random
        if random.random() < 0.3:
            return json.loads(random.choice(self.links.sent)[1])
        agent = random.choice(list(self.links.agents.values()))
        name, generation = random.choice([("odd", 1), (agent.address[-1], agent.generation)])
        uids = sorted(self.seen.accepted)[-20:] or ["u"]
        running = [list(each) for driver in self.drivers.values() for each in driver.running]
        attempts = [*running, [random.choice(uids), random.randrange(3), 1]]
        now_ms = self.timeline.now_ms
        state = random.choice(["succeeded", "failed", "lost", "preempted", "stopped"])
        end = {"state": state, "exit_code": 1, "message": "", "at_ms": now_ms}
        end |= {"cause": "timeout", "usage": USAGE, "result": "0.5"}
        sample = {"node": "odd", "usage": USAGE, "cpu": 1, "progress": {"fraction": 1}}
        made = report(
            present=[STRAY | {"attempt": random.choice(attempts)}],
            executor=name,
            generation=generation,
            seq=now_ms,
            starts=[{"attempt": random.choice(attempts), "at_ms": now_ms}],
            ends=[end | {"attempt": random.choice(attempts)}],
            samples=[sample | {"attempt": random.choice(attempts)}],
            leaving=False,
        )
        if name != "odd":
            made["inventory"] = None
            made["seq"] = 1
        return json.loads(json.dumps(made))

    def move(self):
        with suppress(FencedError):
            return super().move()
        # A report has claimed a later generation, so the executor exits and is started again.
        for address in self.nodes:
            self.restart_executor(address)
        return True

    def settle(self):
        assert not all(self.move() for _ in range(20_000)), "it never comes to rest"

    def restore_schedulers(self):
        for number in range(PARTITIONS):
            self.bus.restore(SCHEDULER, number)

    def check_view(self):
        catalog = Catalog(self.seen.catalog)
        return [catalog.with_load(node).name for node in catalog.nodes()]

    def _on_event(self, event):
        if event["type"] == "accepted":
            self.seen.accepted.add(event["uid"])
        elif event["type"] == "finished":
            self.seen.finished[event["uid"]] = event["state"]

    def _on_catalog(self, key, value):
        self.seen.catalog.pop(key.decode(), None)
        self.seen.catalog |= {key.decode(): value} if value else {}

    def _check_size(self, key, value):
        assert len(key) + len(value or b"") < MAX_RECORD_BYTES, "Kafka would refuse it for ever"


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_no_report_stops_a_service_and_every_job_still_ends(seed):
    world = Fuzzed(seed)
    random, seen = world.random, world.seen
    for number in range(100):
        if number % 5 == 0:
            world.submit(f"job-{number}")
        for _ in range(4):
            world.bus.produce(REPORTS, "default", mutated(random, world.some_report()))
        for _ in range(15):
            world.move()
        if number % 10 == 0:
            world.restore_schedulers()
            world.check_view()
        world.timeline.advance(world.timeline.now_ms + random.choice([0, 50, 300]))

    # A forged report may have replaced an executor's nodes, and it would say so only much later.
    for address in world.nodes:
        world.restart_executor(address)
    world.script = lambda task: ScriptedOutcome(10, 0)
    for driver in world.drivers.values():
        driver._script = world.script
    for _ in range(2000):
        world.settle()
        if len(seen.finished) == 20:
            break
        world.timeline.advance(world.timeline.now_ms + 3000)
    world.restore_schedulers()
    assert len(seen.finished) == 20
    assert 20 < len(seen.letters) < 300, "both refused and accepted reports must be common"


def many_nodes():
    nodes = [{"name": f"n{number}", "resources_milli": []} for number in range(12_000)]
    return report(nodes, executor="x" * 200)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: report(executor="a/b"), "its executor: 'a/b' is not a valid name"),
        (lambda: report(seq=0), "$.seq"),
        (lambda: report([NODE | {"name": "a/b"}]), "'a/b' cannot name a node"),
        (lambda: report([NODE, NODE]), "two of its nodes have the same name"),
        (lambda: report([NODE | {"resources_milli": [["cpu", -1]]}]), "cpu of node odd is neg"),
        (lambda: report([NODE | {"address": "\0"}]), "the address of node odd holds a NUL"),
        (lambda: report([NODE | {"taints": [["x" * 2000, "", ""]]}]), "a taint of node odd is"),
        (lambda: report([NODE | {"features": ["x" * 4_190_000]}]), "Invalid enum value"),
        (lambda: report(present=[STRAY | {"attempt": ["a/b", 0, 1]}]), "cannot name an attempt"),
        (lambda: report(present=[STRAY | {"attempt": ["~queue", 0, 1]}]), "cannot name an att"),
        (lambda: report(starts=[{"attempt": ["u", 0, 1], "at_ms": 0.5}]), "$.starts[0].at_ms"),
        (lambda: report(padding="x" * MAX_RECORD_BYTES), "the limit is 4194304"),
        (many_nodes, "divide them among several executors"),
    ],
)
def test_a_bad_report_becomes_a_dead_letter_that_names_the_cause_and_changes_nothing(make, cause):
    world = Fuzzed(0)
    world.bus.produce(REPORTS, "default", json.dumps(make()).encode())
    world.settle()
    world.restore_schedulers()
    (letter,) = world.seen.letters
    assert cause in letter["cause"]
    assert world.check_view() == ["a", "b", "t", "c"]


def test_a_scheduler_restores_although_the_release_has_stored_a_bad_report():
    world = Fuzzed(0)
    stored = world.bus.stored[PLACEMENTS.name, partition_of("default", PARTITIONS)]
    stored["a/b/0/1/default/a"] = b'{"node":"a","resources_milli":[],"stray":true}'
    world.restore_schedulers()
    world.is_endless = True
    world.command("a", {"type": "submit", "job": {"id": "a", "command": "x"}})
    world.settle()
    assert any(driver.running for driver in world.drivers.values())


def test_an_end_with_a_huge_message_still_ends_its_attempt():
    world = Fuzzed(0)
    world.is_endless = True
    world.command("a", {"type": "submit", "job": {"id": "a", "command": "x"}})
    world.settle()
    ((driver, attempt),) = [(d, each) for d in world.drivers.values() for each in d.running]
    driver.end(attempt, "failed", 1, "x" * (MAX_RECORD_BYTES - 400))
    world.settle()
    assert list(world.seen.finished.values()) == ["failed"]


@pytest.mark.parametrize("cpu_seconds", [-1, 1e308])
def test_a_measurement_that_cannot_be_true_is_dropped_and_its_attempt_still_ends(cpu_seconds):
    world = Fuzzed(0)
    world.is_endless = True
    world.command("a", {"type": "submit", "job": {"id": "a", "command": "x"}})
    world.settle()
    ((driver, attempt),) = [(d, each) for d in world.drivers.values() for each in d.running]
    events = []
    world.bus.listen(EVENTS, lambda _, value: events.append(json.loads(value)))
    usage = AttemptUsage(cpu_seconds=cpu_seconds, max_memory_bytes=1)
    driver._tell(End(attempt, "succeeded", 0, "", 0, usage=usage))
    world.settle()
    assert [event["usage"] for event in events if "usage" in event] == [None]
    assert list(world.seen.finished.values()) == ["succeeded"]


def test_the_samples_of_an_executor_do_not_outlast_its_restart():
    world = Fuzzed(0)
    samples = [{"attempt": ["u", 0, 1], "node": "odd", "cpu": 1}]
    for each, is_shown in ((report(samples=samples), True), (report(generation=2), False)):
        world.bus.produce(REPORTS, "default", json.dumps(each).encode())
        world.settle()
        assert ("~samples/default/odd" in world.seen.catalog) == is_shown
        world.restore_schedulers()
