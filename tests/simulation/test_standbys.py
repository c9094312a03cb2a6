"""Sweeps of very short attempts under faults, where standbys start without the scheduler."""

import json

import pytest

from klamm.executor.agent import Agent
from klamm.local.scripted import ScriptedOutcome
from klamm_schemas.topics import REPORTS
from tests.simulation.seeds import SEEDS
from tests.simulation.test_faults import Run


def sweep(random, job_id):
    return {
        "id": job_id,
        "queue": random.choice(["default", "default", "red"]),
        "command": "x",
        "resources": {"cpu": random.choice([1, 2])},
        "priority": random.randrange(3),
        "completions": 100,
        "parallelism": 30,
        "backoff_limit_per_index": 1,
        "reschedule": {"delay": 0},
    }


class Sweeps(Run):
    def __init__(self, seed):
        super().__init__(seed, sweep)
        self.successors = 0
        self.world.bus.listen(REPORTS, self._count_successors)
        for driver in self.world.drivers.values():
            driver._script = self._mostly_short

    def storm(self, rounds):
        """Users are slow here, since there are standbys only while one job waits alone."""
        for number in range(3):
            job = sweep(self.world.random, f"job-{number}") | {"queue": "default"}
            self.command(job["id"], {"type": "submit", "job": job})
            super().storm(rounds // 3)

    def _send_some_commands(self):
        if self.world.random.random() < 0.1:
            super()._send_some_commands()

    def _mostly_short(self, task):
        random = self.world.random
        duration_ms = 5000 if random.random() < 0.02 else random.choice([0, 1, 5])
        return ScriptedOutcome(duration_ms, int(random.random() < 0.02))

    def _count_successors(self, _, report):
        self.successors += sum(bool(end.get("successor")) for end in json.loads(report)["ends"])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_index_ends_once_and_no_node_is_overfull(seed):
    run = Sweeps(seed)
    run.play()
    assert run.rules.launched


def test_the_seeds_do_start_standbys():
    run = Sweeps(0)
    run.play()
    assert run.successors > 20


def test_the_rules_catch_a_standby_that_does_not_wait(monkeypatch):
    def hasty(agent, attempt, lease, tasks):
        if task := agent._task(attempt, lease):
            tasks[attempt] = task

    monkeypatch.setattr(Agent, "_on_lease", hasty)
    with pytest.raises(AssertionError, match="more runs on a node than it has room for"):
        Sweeps(0).play()
