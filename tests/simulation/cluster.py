"""A world for hours of scripted jobs, and what its users see of them.

Services crash before and after their commits, envelopes come twice, and links stall.
No attempt is lost, so a job that waits or is stopped owes that to a policy.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from math import inf

from klamm.local.scripted import START_MS, ScriptedOutcome
from klamm.runtime.core import Clock
from klamm_schemas.topics import EVENTS
from tests.simulation.world import RememberingDriver, World
from tests.support.invariants import Invariants
from tests.support.stories import seconds

SLACK_S = 30
"""What the faults may add to one decision: a few stalled links, and a victim's time to stop."""

_FAULTS_PER_MOVE = 0.04


@dataclass
class Attempt:
    start_s: float
    end_s: float = inf


@dataclass
class Job:
    id: str
    cpu: int
    duration_s: int
    submitted_s: float
    attempts: dict[tuple[int, int], Attempt] = field(default_factory=dict)
    """By index and number."""
    admitted_s: float = inf

    @property
    def start_s(self):
        return min((attempt.start_s for attempt in self.attempts.values()), default=inf)

    @property
    def end_s(self):
        return max((attempt.end_s for attempt in self.attempts.values()), default=inf)

    def cpu_at(self, at_s):
        return self.cpu * sum(a.start_s <= at_s < a.end_s for a in self.attempts.values())


class _ConnectedDriver(RememberingDriver):
    def renew(self, at_ms):
        """Without heartbeats, its watchdog would take the node to be cut off."""


class Cluster(World):
    driver_type = _ConnectedDriver

    def __init__(self, seed):
        super().__init__(seed, is_metered=False)
        self.invariants = Invariants(self.bus)
        self.jobs = {}
        self.evictions = []
        """The `attempt_ended` events of preempted attempts."""
        self._by_uid = {}
        self._names = Counter()
        self.bus.listen(EVENTS, lambda _, value: self._on_event(json.loads(value)))

    @property
    def now_s(self):
        return (self.timeline.now_ms - START_MS) / 1000

    def add_nodes(self, count, cpu, kind="n", pool="default"):
        """Returns a selector for each. All of them have the label `kind`."""
        names = [f"{kind}-{number}" for number in range(count)]
        for name in names:
            self.add_node(pool, name, {"cpu": cpu}, {"kind": kind, "host": name}, ())
        return [{"host": name} for name in names]

    def define(self, kind, name, **fields):
        self.command(name, {"type": f"apply_{kind}", kind: {"name": name, **fields}})
        self._settle(0)

    def submit(self, kind, duration_s, cpu=1, **fields):
        self._names[kind] += 1
        job = Job(f"{kind}-{self._names[kind]}", cpu, duration_s, self.now_s)
        self.jobs[job.id] = job
        spec = {"id": job.id, "command": "x", "resources": {"cpu": cpu}, "stop_grace": 5, **fields}
        self.command(job.id, {"type": "submit", "job": spec})
        return job

    def run(self, duration_s, until=lambda: False, each_moment=lambda: None):
        end_ms = self.timeline.now_ms + round(1000 * duration_s)
        while True:
            each_moment()
            self._settle(_FAULTS_PER_MOVE)
            if self.timeline.now_ms >= end_ms or until():
                return
            times = (self.timeline.next_ms, self.bus.wake_at_ms(), end_ms)
            self.timeline.advance(min(time for time in times if time))

    def start(self, jobs):
        """Run until all of these have started, as a premise of what follows."""
        self.run(4 * SLACK_S, until=lambda: all(job.attempts for job in jobs))
        assert all(job.attempts for job in jobs), "the cluster did not fill"

    def cpu_at(self, at_s):
        return sum(job.cpu_at(at_s) for job in self.jobs.values())

    def script(self, task):
        return ScriptedOutcome(1000 * self._by_uid[task.present.attempt.uid].duration_s, 0)

    def clock(self, partition):
        """The scheduler is never sure that it has read all reports, so it misses no heartbeat."""
        return Clock(self.timeline.now_ms, self.read_from_ms, START_MS)

    def fault(self):
        random, bus = self.random, self.bus
        # Most partitions own nothing here, and their crashes would show nothing.
        owners = [
            partition
            for partition in bus.partitions.values()
            if any(key[0] != "~" for key in bus.stored[_place_of_state(partition)])
        ]
        match random.randrange(9):
            case 0 | 1 if owners:
                partition = random.choice(owners)
                bus.restore(partition.service, partition.id.number)
                self._note_restore(partition)
            case 2 | 3 if owners:
                partition = random.choice(owners)
                bus.crash_before_commit(partition, self.clock(partition))
                self._note_restore(partition)
            case 4 | 5:
                bus.repeat()
            case _ if bus.links:
                link = random.choice(list(bus.links))
                self.stalled.add(link)
                self.timeline.after(random.choice([50, 5000]), lambda: self.stalled.discard(link))

    def _heartbeat(self, address):
        """None are needed, and they would take most of the time."""

    def _settle(self, faults_per_move):
        for _ in range(20_000):
            if not self.move():
                return
            if self.random.random() < faults_per_move:
                self.fault()
        raise AssertionError("it never comes to rest")

    def _on_event(self, event):
        kind = event["type"]
        assert kind != "rejected", event["message"]
        assert event.get("state") not in ("lost", "failed"), event["message"]
        if kind == "accepted":
            self._by_uid[event["uid"]] = self.jobs[event["job_id"]]
        elif kind == "admitted":
            job = self.jobs[event["job_id"]]
            job.admitted_s = min(job.admitted_s, seconds(event["time"]))
        elif kind in ("attempt_started", "attempt_ended") and event["started_at"]:
            attempt = Attempt(seconds(event["started_at"]))
            if kind == "attempt_ended":
                attempt.end_s = seconds(event["ended_at"])
            self.jobs[event["job_id"]].attempts[event["index"], event["number"]] = attempt
        if kind == "attempt_ended" and event["state"] == "preempted":
            self.evictions.append(event)


def _place_of_state(partition):
    return partition.service.state.name, partition.id.number
