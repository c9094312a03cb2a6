"""Seeded runs of the whole system under faults. KLAMM_TEST_SEEDS=1000 makes a longer hunt."""

import os
from dataclasses import replace

import pytest

from klamm.local.scripted import ScriptedDriver
from klamm.rescheduler import claims
from klamm_schemas.codec import decode
from klamm_schemas.private.records import QUEUE_KEY, QueueRecord
from klamm_schemas.topics import JOB_EXISTENCE
from tests.simulation.rules import Rules
from tests.simulation.world import World

SEEDS = int(os.environ.get("KLAMM_TEST_SEEDS", "25"))
IDS = [f"job-{number}" for number in range(10)]
QUOTAS = {"red": 4, "green": 3, "blue": 6}
NODES = [("default", "a", 4), ("default", "b", 3), ("spare", "c", 4)]
QUEUES = ["default", *QUOTAS]


def some_job(random, job_id):
    job = {
        "id": job_id,
        "queue": random.choice(QUEUES),
        "command": "x",
        "resources": {"cpu": random.choice([1, 1, 2])},
        "priority": random.randrange(3),
        "completions": random.choice([0, 1, 1, 3, 12]),
        "parallelism": random.choice([1, 2, 8]),
        random.choice(["backoff_limit", "backoff_limit_per_index"]): random.randrange(4),
        "reschedule": {"delay": random.choice([0, "10ms", "3s"])},
        "ttl_after_finished": random.choice([0, "5s", "never"]),
    }
    if random.random() < 0.5:
        job |= {"stop_after_disconnect": random.choice(["3s", "15s"]), "stop_grace": "1s"}
    if random.random() < 0.25:
        parents = [other for other in random.sample(IDS, 2) if other != job_id]
        job |= {"depends_on": parents, "labels": {"after": " ".join(parents)}}
    if job["completions"] == 12 and random.random() < 0.3:
        job["indexes"] = "1,4-6,11"
    extras = {
        "suspend": True,
        "completion_mode": "work_queue",
        "timeout": "5s",
        "active_deadline": "20s",
        "max_failed_indexes": 1,
        "failure_policy": [
            {"action": random.choice(["fail_job", "fail_index", "ignore"]), "exit_codes": [42]}
        ],
    }
    return job | {name: value for name, value in extras.items() if random.random() < 0.2}


def some_queue(random, name):
    return {
        "name": name,
        "cohort": random.choice([None, None, "north", "south"]),
        "pool": random.choice(["default", "default", "spare", "empty"]),
        "quota": {"cpu": {"nominal": random.randint(0, QUOTAS[name])}},
        "strategy": random.choice(["best_effort_fifo", "strict_fifo"]),
    }


def some_command(random):
    job_id = random.choice(IDS)
    match random.randrange(13):
        case 0 | 1 | 2 | 3:
            return job_id, {"type": "submit", "job": some_job(random, job_id)}
        case 4 | 5:
            name = random.choice(list(QUOTAS))
            return name, {"type": "apply_queue", "queue": some_queue(random, name)}
        case 12:
            pool, name, _ = random.choice(NODES)
            verb = random.choice(["cordon", "drain", "uncordon", "uncordon"])
            return name, {"type": verb, "node": name, "pool": pool}
        case 6 | 7:
            changes = {
                "queue": random.choice(QUEUES),
                "priority": random.randrange(3),
                "parallelism": random.randrange(6),
            }
            return job_id, {
                "type": "update",
                "id": job_id,
                **dict([random.choice([*changes.items()])]),
            }
    verb = random.choice(["cancel", "delete", "delete", "suspend", "resume", "resume", "retry"])
    return job_id, {"type": verb, "id": job_id}


class Run:
    def __init__(self, seed):
        self.world = world = World(seed)
        self.rules = Rules(world, {name: cpus * 1000 for name, cpus in QUOTAS.items()})
        self.commands = 0
        for pool, name, cpus in NODES:
            world.add_node(pool, name, cpus)

    def command(self, key, command):
        self.commands += 1
        self.world.command(key, command | {"request_id": str(self.commands)})

    def storm(self, rounds):
        world, random = self.world, self.world.random
        for _ in range(rounds):
            for _ in range(random.choice([0, 1, 1, 3])):
                self.command(*some_command(random))
            for _ in range(random.choice([1, 5, 40])):
                world.move()
                if random.random() < 0.05:
                    world.fault()
            world.timeline.advance(world.timeline.now_ms + random.choice([0, 1, 50, 1000]))
            # Now and then the users and the faults pause, so that timeouts get to pass.
            if random.random() < 0.04:
                until_ms = world.timeline.now_ms + 15_000
                self.calm(lambda until_ms=until_ms: world.timeline.now_ms >= until_ms)

    def calm(self, is_over):
        world = self.world
        for _ in range(5000):
            for _ in range(100_000):
                if not world.move():
                    break
            if is_over():
                return
            times = [time for time in (world.timeline.next_ms, world.bus.wake_at_ms()) if time]
            world.timeline.advance(min(times))
        raise AssertionError(f"stuck: {self.rules.unfinished()}, {self.rules.leftovers()}")

    def play(self):
        rules = self.rules
        self.storm(200)
        self.calm(lambda: len(rules.results) == self.commands)

        # Lift everything that users did to hold jobs back. Nothing else may be in their way.
        cohorts = {
            record.queue.name: record.queue.cohort for record in self._defined_queues().values()
        }
        for name, cpus in QUOTAS.items():
            queue = {"name": name, "cohort": cohorts.get(name), "quota": {"cpu": {"nominal": cpus}}}
            self.command(name, {"type": "apply_queue", "queue": queue})
        for pool, name, _ in NODES:
            self.command(name, {"type": "uncordon", "node": name, "pool": pool})
        for job_id in IDS:
            self.command(job_id, {"type": "update", "id": job_id, "parallelism": 3})
            self.command(job_id, {"type": "resume", "id": job_id})
        self.calm(lambda: not rules.unfinished() and not rules.charges)
        rules.check_counts()

        for job_id in IDS:
            self.command(job_id, {"type": "delete", "id": job_id})
        self.calm(lambda: not rules.leftovers() and len(rules.results) == self.commands)
        assert rules.results == {str(number + 1): 1 for number in range(self.commands)}

    def _defined_queues(self):
        stored = self.world.bus.stored[JOB_EXISTENCE.name, 0]
        return {k: decode(QueueRecord, v) for k, v in stored.items() if k.startswith(QUEUE_KEY)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_job_ends_once_and_nothing_is_left(seed):
    run = Run(seed)
    run.play()
    assert run.rules.launched


def test_the_rules_catch_a_job_that_uses_stale_grants(monkeypatch):
    on_answer = claims.on_answer

    def gullible(job, answer, *rest):
        on_answer(job, replace(answer, epoch=job.record.epoch), *rest)

    monkeypatch.setattr(claims, "on_answer", gullible)
    with pytest.raises(AssertionError, match="an attempt has no slot"):  # noqa: PT012
        for seed in range(50):
            Run(seed).play()


def test_the_rules_catch_a_watchdog_that_never_acts(monkeypatch):
    monkeypatch.setattr(ScriptedDriver, "_watch", lambda self, attempt: None)
    with pytest.raises(AssertionError, match="two copies of an index overlap"):  # noqa: PT012
        for seed in range(50):
            Run(seed).play()
