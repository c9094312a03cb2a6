"""Finding cycles of dependencies across partitions: what it finds, and what it costs."""

import json
from collections import Counter, defaultdict
from random import Random

import pytest
from msgspec.structs import replace

from klamm.deduper.core import Deduper
from klamm.rescheduler import lifecycle
from klamm.rescheduler.core import Rescheduler
from klamm.runtime.core import DEDUPER, RESCHEDULER, Clock
from klamm.runtime.memory import MemoryBus
from klamm.runtime.partition import messages_in
from klamm_schemas.codec import decode
from klamm_schemas.private.extras import ExtraMessage
from klamm_schemas.private.messages import Envelope, Watch
from klamm_schemas.private.progress import Outcome
from klamm_schemas.topics import COMMANDS, EVENTS

PARTITIONS = 4


class ReleasedRescheduler(Rescheduler):
    """Knows no extras, and takes each watch for a probe, as the first release does."""

    def __init__(self, partition):
        super().__init__(partition)
        self.state.old_probes.expect_question = lambda watch, now_ms: None
        self.probed = defaultdict(set)
        self.waiting = []

    def step(self, messages, intake, clock):
        plain = [message for message in messages if not isinstance(message, ExtraMessage)]
        self.waiting += (message for message in plain if isinstance(message, Watch))
        batch = super().step([m for m in plain if not getattr(m, "is_probe", 0)], intake, clock)
        batch.sent = [sent for sent in batch.sent if not isinstance(sent.message, ExtraMessage)]
        watches, self.waiting = self.waiting, []
        for watch in watches:
            if parent := self.state.jobs.named(watch.parent_id):
                self.probe(parent, watch, batch)
            else:
                self.waiting.append(watch)
        return batch

    def probe(self, parent, watch, batch):
        record = parent.record
        if record.awaiting and record.uid == watch.uid:
            lifecycle.apply(record, "decided", 0, Outcome("failed", "DependencyCycle", ""))
            self.state.changed[record.uid], batch.wake_at_ms = parent, 0
        elif record.uid > watch.uid and watch.uid not in self.probed[record.uid]:
            self.probed[record.uid].add(watch.uid)
            for job_id in record.awaiting:
                batch.send(RESCHEDULER, job_id, replace(watch, parent_id=job_id, is_probe=True))


class Graph:
    """Nothing runs here, so a job without parents keeps its children waiting."""

    def __init__(self, seed=0, old=()):
        self.random, self.old, self.now_ms = Random(seed), set(old), 10**6
        cores = {DEDUPER: Deduper, RESCHEDULER: self._rescheduler}
        self.bus = MemoryBus(cores, self.random, PARTITIONS)
        self.reasons, self.sent = {}, Counter()
        self.bus.listen(EVENTS, self._on_event)
        self.bus.listen(RESCHEDULER.inbox, self._on_envelope)

    def submit(self, job_id, parents):
        job = {"id": job_id, "command": "x", "depends_on": list(parents)}
        self.bus.produce(COMMANDS, job_id, json.dumps({"type": "submit", "job": job}).encode())

    def stir(self, steps):
        for _ in range(steps):
            partition = self.random.choice(list(self.bus.partitions.values()))
            self.bus.step(partition, Clock(self.now_ms, 0, 0), most=self.random.randint(1, 3))

    def settle(self, seconds=0):
        for second in range(seconds + 1):
            self.now_ms += 1000 if second else 0
            while self.bus.step_all(Clock(self.now_ms, 0, 0)):
                pass

    def upgrade(self):
        while self.old:
            self.bus.restore(RESCHEDULER, self.old.pop())
            self.stir(10)

    def _rescheduler(self, partition):
        return (ReleasedRescheduler if partition.number in self.old else Rescheduler)(partition)

    def _on_event(self, _, value):
        if (event := json.loads(value))["type"] == "finished":
            self.reasons[event["job_id"]] = event["reason"]

    def _on_envelope(self, _, value):
        envelope = decode(Envelope, value)
        if envelope.sender.startswith("rescheduler"):
            for message in messages_in(envelope):
                self.sent["old probe" if getattr(message, "is_probe", 0) else message.type] += 1


def stages(count, width):
    ids = [[f"{stage}-{number}" for number in range(width)] for stage in range(count)]
    return {j: ids[stage - 1] if stage else [] for stage in range(count) for j in ids[stage]}


def chain(length):
    return {f"{n}-0": [f"{n - 1}-0"] if n else [] for n in range(length)}


def hourglass(width):
    above = {f"{n}-0": [f"{n - 1}-0"] if n else [] for n in range(width)}
    return above | {"waist": list(above)} | {f"below-{n}": ["waist"] for n in range(width)}


def some_graph(random):
    ids = [f"job-{number}" for number in range(random.randint(2, 16))]
    parents = {}
    for number, job_id in enumerate(ids):
        choices = ids if random.random() < 0.2 else ids[:number]
        chosen = random.sample(choices, min(len(choices), random.randint(1, 3)))
        parents[job_id] = [other for other in chosen if other != job_id]
    return dict(random.sample(sorted(parents.items()), len(ids)))


def doomed(parents):
    acyclic = set()
    while more := {j for j in parents.keys() - acyclic if acyclic.issuperset(parents[j])}:
        acyclic |= more
    return dict.fromkeys(parents.keys() - acyclic, "DependencyCycle")


@pytest.mark.parametrize("shape", [stages(6, 20), chain(150), hourglass(60)], ids=len)
@pytest.mark.parametrize("order", ["parents first", "children first"])
@pytest.mark.parametrize("is_closed", [False, True])
def test_each_dependency_costs_a_few_messages(shape, order, is_closed):
    parents = shape | {"0-0": [list(shape)[-1]]} if is_closed else shape
    graph = Graph()
    for job_id in parents if order == "parents first" else reversed(parents):
        graph.submit(job_id, parents[job_id])
        graph.settle()
    graph.settle(10)
    assert graph.reasons == doomed(parents)
    assert bool(graph.reasons) == is_closed
    edges = sum(map(len, parents.values()))
    probes = graph.sent.pop("probe", 0)
    assert graph.sent.total() <= 6 * edges
    assert probes <= 10 * len(parents)
    assert not graph.sent["old probe"]


def test_exactly_the_jobs_below_a_cycle_fail_whatever_crosses_or_crashes():
    outcomes = Counter()
    for seed in range(80):
        graph = Graph(seed)
        parents = some_graph(graph.random)
        for job_id in [*parents, None, None, None]:
            if job_id:
                graph.submit(job_id, parents[job_id])
            graph.stir(graph.random.randrange(20))
            if graph.random.random() < 0.4:
                graph.bus.restore(RESCHEDULER, graph.random.randrange(PARTITIONS))
        graph.settle()
        assert graph.reasons == doomed(parents), seed
        outcomes[bool(graph.reasons)] += 1
    assert min(outcomes[True], outcomes[False]) > 20


@pytest.mark.parametrize("old", [{0}, {0, 1}, {0, 1, 2}], ids=len)
def test_a_cycle_is_found_beside_the_release_and_no_other_job_fails(old):
    for seed in range(15):
        graph = Graph(seed, old)
        size = graph.random.randint(2, 8)
        parents = stages(3, 2) | {f"ring-{n}": [f"ring-{(n + 1) % size}"] for n in range(size)}
        for job_id in graph.random.sample(sorted(parents), len(parents)):
            graph.submit(job_id, parents[job_id])
            graph.stir(graph.random.randrange(20))
        graph.settle(7)
        assert graph.reasons == doomed(parents), seed


def test_the_watches_that_the_release_stored_serve_to_find_a_cycle_after_the_upgrade():
    for seed in range(40):
        graph = Graph(seed, old=range(PARTITIONS))
        *before, last = (parents := some_graph(graph.random))
        for job_id in before:
            graph.submit(job_id, parents[job_id])
        graph.stir(graph.random.randrange(200))
        graph.upgrade()
        graph.submit(last, parents[last])
        graph.settle()
        assert graph.reasons == doomed(parents), seed


def test_an_upgrade_ends_the_flood_of_probes_that_the_release_has_begun():
    graph, parents = Graph(old=range(PARTITIONS)), stages(8, 20)
    for job_id in parents:
        graph.submit(job_id, parents[job_id])
    while not graph.sent["old probe"]:
        graph.bus.step_all(Clock(graph.now_ms, 0, 0))
    graph.upgrade()
    before = graph.sent["old probe"]
    graph.settle(10)
    assert graph.sent["old probe"] - before <= PARTITIONS * (5000 + 20)
    assert graph.reasons == {}
