"""The whole system under seeded faults: the real cores and agents, on a bus that misbehaves.

The bus delays each link by itself, and repeats envelopes and reports. Partitions crash before and
after their commits. Executors restart, lose their processes, and are cut off.
"""

import json
from collections import defaultdict, deque
from random import Random

from klamm.executor.agent import Agent
from klamm.executor.watchdog import Watchdog
from klamm.local.cores import cores
from klamm.local.links import MemoryLinks
from klamm.local.scripted import START_MS, ScriptedDriver, ScriptedOutcome, Timeline
from klamm.runtime.core import Clock
from klamm.runtime.memory import MemoryBus
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.spec import PROTOCOL
from klamm_schemas.quantities import to_amounts
from klamm_schemas.topics import COMMANDS, REPORTS, partition_of

PARTITIONS = 3
NODE_TIMEOUT_MS = 10_000
HEARTBEAT_MS = 1000


class UnrulyBus(MemoryBus):
    def __init__(self, random, *, is_metered):
        self.random = random
        self.links = defaultdict(deque)
        self.delivered = {}
        made = cores(NODE_TIMEOUT_MS, dependency_grace_ms=5000, is_metered=is_metered)
        super().__init__(made, random, PARTITIONS)

    def append(self, writes):
        super().append({place: r for place, r in writes.items() if "inbox" not in place[0]})
        for place, records in writes.items():
            for sender, value in records if "inbox" in place[0] else ():
                self.links[place, sender].append((sender, value))

    def deliver(self, link):
        self.delivered[link] = self.links[link].popleft()
        super().append({link[0]: [self.delivered[link]]})

    def repeat(self):
        if self.delivered:
            link = self.random.choice(list(self.delivered))
            super().append({link[0]: [self.delivered[link]]})

    def crash_before_commit(self, partition, clock):
        number = partition.id.number
        records = {t.name: list(self.unread[t.name, number]) for t in partition.service.reads}
        partition.seal(partition.step(records, clock))
        self.restore(partition.service, number)


class RememberingDriver(ScriptedDriver):
    """Like the keeper, it outlives its executor, and takes a while to stop an attempt."""

    def __init__(self, world):
        super().__init__(world.timeline, world.script)
        self.world = world
        self.known = {}
        self.observer = self
        self.agent = None
        self.renew(0)

    def renew_s(self, at_s):
        if at_s > 0:
            self.renew(round(at_s * 1000))

    def launch(self, task):
        self.known[task.present.attempt] = [task.present, None, None]
        super().launch(task)
        self.world.on_launch(self, task)

    def stop(self, attempt):
        delay_ms = self.world.random.choice([0, 10, 3000])
        self.world.timeline.after(delay_ms, lambda: self.end(attempt, "stopped", 143, ""))

    def forget(self, attempts):
        for attempt in attempts:
            self.known.pop(attempt, None)

    def started(self, start):
        self.known[start.attempt][1] = start
        self.agent.started(start)

    def ended(self, end):
        self.known[end.attempt][2] = end
        self.world.on_exit(end)
        known = len(self.known)
        self.agent.ended(end)
        if len(self.known) > known:
            self.world.on_hand_over(end.attempt)

    def serve(self, agent):
        self.agent = agent
        for present, start, end in self.known.values():
            agent.adopt(present, "job")
            agent.started(start)
            if end:
                agent.ended(end)


class RepeatingLinks(MemoryLinks):
    def __init__(self, bus):
        super().__init__(bus)
        self.sent = deque(maxlen=20)

    def report(self, agent):
        report = agent.report()
        self.sent.append((agent.pool, encode(report)))
        self._bus.produce(REPORTS, *self.sent[-1])
        agent.acknowledged(report)


class World:
    driver_type = RememberingDriver

    def __init__(self, seed, *, is_metered=True):
        self.random = Random(seed)
        self.timeline = Timeline()
        self.bus = UnrulyBus(self.random, is_metered=is_metered)
        self.links = RepeatingLinks(self.bus)
        self.stalled = set()
        self.nodes = {}
        self.drivers = {}
        self.read_from_ms = START_MS
        self.on_launch = lambda driver, task: None
        self.on_exit = lambda end: None
        self.on_hand_over = lambda attempt: None
        self.after_step = lambda partition: None
        self.is_endless = False

    def script(self, task):
        if self.is_endless:
            return ScriptedOutcome(10**12, 0)
        duration_ms = self.random.choice([0, 5, 300, 2000, 9000, 60_000])
        return ScriptedOutcome(duration_ms, self.random.choice([0, 0, 0, 0, 1, 42]))

    def add_node(self, pool, name, resources, labels, taints):
        address = f"{pool}/{name}"
        self.nodes[address] = (
            pool,
            NodeSpec(name, to_amounts(resources), labels, ("watchdogs",), taints, "", PROTOCOL),
        )
        self.drivers[address] = self.driver_type(self)
        self.restart_executor(address)
        self._heartbeat(address)

    def restart_executor(self, address, *, reboot=False):
        driver, (pool, node) = self.drivers[address], self.nodes[address]
        if reboot:
            for attempt in list(driver.running):
                driver.end(attempt, "lost", None, "rebooted")
        # No two processes start in the same millisecond.
        self.timeline.advance(self.timeline.now_ms + 1)
        watchdog = Watchdog(driver.renew_s, lambda: self.timeline.now_ms / 1000)
        agent = Agent(pool, node.name, [node], driver, lambda: self.timeline.now_ms, watchdog)
        driver.serve(agent)
        self.links.attach(agent)

    def cut(self, address):
        self.links.cut.add(address)

    def mend(self, address):
        self.links.cut.discard(address)
        self.links.wake(address)

    def command(self, key, command):
        """Through a partition of the producer's choosing, which need not own the key."""
        place = (COMMANDS.name, partition_of(key[::-1], PARTITIONS))
        self.bus.append({place: [(key.encode(), json.dumps(command).encode())]})

    def clock(self, partition):
        """A partition has not caught up while it has reports to read."""
        now_ms = self.timeline.now_ms
        is_behind = self.bus.unread[REPORTS.name, partition.id.number]
        return Clock(now_ms, self.read_from_ms, 0 if is_behind else now_ms)

    def move(self):
        """Do one thing of those that are waiting to be done. Returns whether there was any."""
        bus = self.bus
        links = [
            link for link, waiting in bus.links.items() if waiting and link not in self.stalled
        ]
        busy = [p for p in bus.partitions.values() if bus.has_work(p, self.clock(p))]
        if self.random.random() < 0.2 or not (links or busy):
            return self.links.pump() or bool(links or busy)
        choice = self.random.choice(links + busy)
        if choice in busy:
            bus.step(choice, self.clock(choice), most=self.random.choice([1, 3, 100]))
            self.after_step(choice)
        else:
            bus.deliver(choice)
        return True

    def fault(self):
        random, bus = self.random, self.bus
        partition = random.choice(list(bus.partitions.values()))
        address = random.choice(list(self.nodes))
        match random.randrange(16):
            case 0 | 1 | 2:
                bus.restore(partition.service, partition.id.number)
                self._note_restore(partition)
            case 3 | 4:
                bus.crash_before_commit(partition, self.clock(partition))
                self._note_restore(partition)
            case 5 | 6:
                bus.repeat()
            case 7 | 8 if self.links.sent:
                bus.produce(REPORTS, *random.choice(self.links.sent))
            case 9:
                self.restart_executor(address, reboot=random.random() < 0.3)
            # Mostly one at a time, or no node would be left to run the replacements.
            case 10 | 11 if not self.links.cut or random.random() < 0.1:
                self.cut(address)
                outage_ms = random.choice([1000, 12_000, 30_000])
                self.timeline.after(outage_ms, lambda: self.mend(address))
            case _ if bus.links:
                # Long enough for what is sent on other links to cross it.
                link = random.choice(list(bus.links))
                self.stalled.add(link)
                self.timeline.after(random.choice([50, 5000]), lambda: self.stalled.discard(link))

    def _note_restore(self, partition):
        if partition.service.name == "scheduler":
            self.read_from_ms = self.timeline.now_ms

    def _heartbeat(self, address):
        if address not in self.links.cut:
            self.links.report(self.links.agents[address])
        self.timeline.after(HEARTBEAT_MS, lambda: self._heartbeat(address))
