"""A cluster is backed up in the middle of a storm, and goes on with another number of partitions.

The rules follow each job across the restore, so they notice one that is lost, doubled or stuck.
"""

from collections import defaultdict
from typing import NamedTuple

import pytest

from klamm.backup.cut import Inbox, StateLog, make_consistent
from klamm.backup.repartition import repartition
from klamm.backup.settling import settle
from klamm.backup.snapshot import PartitionCopy, Snapshot, UnreadRecord
from klamm.runtime.core import SERVICES
from klamm.runtime.errors import InvariantError
from klamm.runtime.memory import MemoryRecord
from klamm_schemas.topics import EVENTS, LEASES, PLACEMENTS, USAGE
from tests.simulation import world
from tests.simulation.rules import Rules
from tests.simulation.seeds import SEEDS
from tests.simulation.test_faults import Run
from tests.simulation.usage import UsageRecount
from tests.simulation.users import NODES, some_job


class Commit(NamedTuple):
    partition: str
    offset: int
    """Of its checkpoint."""
    writes: dict
    intake_position: int


class RecordingBus(world.UnrulyBus):
    """Keeps every record of every topic, at the offset that Kafka would give it."""

    def __init__(self, *arguments, **options):
        self.topics = defaultdict(list)
        self.commits = []
        self._last_writes = {}
        super().__init__(*arguments, **options)

    def append(self, writes):
        self._last_writes = writes
        for place, records in writes.items():
            kept = self.topics[place]
            kept += [MemoryRecord(len(kept) + n, *record) for n, record in enumerate(records)]
        super().append(writes)

    def step(self, partition, *arguments, **options):
        super().step(partition, *arguments, **options)
        service, number = partition.service, partition.id.number
        intake = service.reads[-1].name, number
        position = len(self.topics[intake]) - len(self.unread[intake])
        offset = len(self.topics[service.state.name, number]) - 1
        self.commits.append(Commit(partition.name, offset, self._last_writes, position))


def back_up(bus, now_ms, *, is_consistent=True):
    """Looks at each partition at another moment. Also returns the commits within the cut."""
    logs = [StateLog(service, n) for service in SERVICES for n in range(world.PARTITIONS)]
    for log in logs:
        log.add(bus.topics[log.service.state.name, log.number])
        seen = bus.commits[: -bus.random.randint(1, 60)]
        log.advance_to(1 + max((c.offset for c in seen if c.partition == log.name), default=-1))
    if is_consistent:
        make_consistent(logs)

    checkpoints = {log.name: log.checkpoint for log in logs}
    services, within = defaultdict(list), set()
    for log in logs:
        inbox = Inbox(log, checkpoints)
        inbox.add(bus.topics[log.service.inbox.name, log.number])
        inbox.check_is_whole()
        unread = {log.service.inbox.name: inbox.under_way}
        stored = dict(log.stored)
        own = [commit for commit in bus.commits if commit.partition == log.name]
        while log.advance():
            own.pop()
        within |= {(log.name, commit.offset) for commit in own}
        if intake := log.service.intake:
            beyond = bus.topics[intake.name, log.number][own[-1].intake_position if own else 0 :]
            unread[intake.name] = list(map(UnreadRecord.of, beyond))
        services[log.service.name].append(PartitionCopy(stored=stored, unread=unread))
    snapshot = Snapshot(taken_at_ms=now_ms, partitions=world.PARTITIONS, services=services)
    return snapshot, [c for c in bus.commits if (c.partition, c.offset) in within]


class RestoredRun(Run):
    def __init__(self, seed, old, snapshot, commits):
        # With the same seed it would make up the same uids again.
        self.world = world.World(f"restored {seed}")
        self.world.timeline.advance(snapshot.taken_at_ms + 1000)
        self.rules, self.usage = Rules(self.world), UsageRecount(self.world)
        self.make_job, self.commands = some_job, old.commands
        self.rules.exited_well |= old.rules.exited_well
        self._load(snapshot, commits)
        for node in NODES:
            self.world.add_node(*node)

    def storm(self, rounds):
        super().storm(10)

    def _load(self, snapshot, commits):
        bus, rules = self.world.bus, self.rules
        for commit in commits:
            self._remember(commit.writes)
        settled = settle(snapshot, self.world.timeline.now_ms, random=self.world.random)
        events = settled.published.pop(EVENTS)
        bus.append(repartition(settled, world.PARTITIONS))
        bus.append({(EVENTS.name, 0): events})
        # These were decided before the cut.
        for decided in (rules.granted, rules.taken, rules.newly_taken):
            decided.clear()
        for service, number in list(bus.partitions):
            bus.restore(service, number)

    def _remember(self, writes):
        """Shows the rules what happened before the cut, which the cores must not see again."""
        for (topic, _), records in writes.items():
            for key, value in records:
                if topic == PLACEMENTS.name:
                    self.usage._placement(key, value)
                elif topic == LEASES.name and value and key.count(b"/") == 4:
                    uid, index, number = key.decode().split("/")[2:]
                    self.rules.launched.add((uid, int(index), int(number)))
                elif key.endswith(b"/plan"):
                    self.rules._on_progress(key, value)
                    self.rules._parts.clear()
            if topic in (EVENTS.name, USAGE.name):
                self.world.bus.append({(topic, 0): records})


def play(seed, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(world, "UnrulyBus", RecordingBus)
        old = Run(seed)
    old.storm(50)
    snapshot, commits = back_up(old.world.bus, old.world.timeline.now_ms, **options)
    with monkeypatch.context() as patch:
        patch.setattr(world, "PARTITIONS", [5, 1, 2, 3][seed % 4])
        RestoredRun(seed, old, snapshot, commits).play()


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_every_job_ends_once_and_every_command_has_one_result(seed, monkeypatch):
    play(seed, monkeypatch)


@pytest.mark.slow
def test_the_rules_catch_a_copy_that_is_not_one_cut(monkeypatch):
    # A core may stumble over an answer to what it never asked before any rule does.
    with pytest.raises((AssertionError, InvariantError, LookupError)):  # noqa: PT012
        for seed in range(20):
            play(seed, monkeypatch, is_consistent=False)
