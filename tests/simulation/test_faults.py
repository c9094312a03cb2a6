"""Seeded runs of the whole system under faults."""

import pytest
from msgspec.structs import replace

from klamm.admission.state.accounts import QuotaUsage
from klamm.local.scripted import ScriptedDriver
from klamm.model.definitions import Definitions
from klamm.rescheduler import core as rescheduler
from klamm.rescheduler.handlers import claims
from klamm_schemas.private.messages import Evict, Grant
from klamm_schemas.topics import JOB_EXISTENCE
from tests.simulation.seeds import SEEDS
from tests.simulation.storms import Storm
from tests.simulation.usage import UsageRecount
from tests.simulation.users import (
    FLAVORS,
    IDS,
    LIMITED,
    NODES,
    endless_job,
    some_command,
    some_job,
    some_queue,
)


class Run(Storm):
    def __init__(self, seed, make_job=some_job):
        super().__init__(seed)
        world = self.world
        self.usage = UsageRecount(world)
        self.make_job = make_job
        for name in FLAVORS:
            self.command(name, {"type": "apply_flavor", "flavor": {"name": name}})
        for name in LIMITED:
            self.command(name, {"type": "apply_queue", "queue": some_queue(world.random, name)})

    def storm(self, rounds):
        super().storm(rounds, self._send_some_commands)

    def _send_some_commands(self):
        random = self.world.random
        for _ in range(random.choice([0, 1, 1, 3])):
            self.command(*some_command(random, self.make_job))

    def play(self):
        rules = self.rules
        self.storm(200)
        self.calm(lambda: len(rules.results) == self.commands)

        # Lift everything that users did to hold jobs back. Nothing else may be in their way.
        cohorts = {name: queue.cohort for name, queue in self._definitions().queues.items()}
        for name, cpus in LIMITED.items():
            queue = {"name": name, "cohort": cohorts.get(name), "quota": {"cpu": {"nominal": cpus}}}
            self.command(name, {"type": "apply_queue", "queue": self.lifted(queue)})
        self.command("also", {"type": "apply_alias", "alias": {"name": "also", "queue": "red"}})
        for pool, name, *_ in NODES:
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
        self.pause(6000)
        self.usage.check()

    def lifted(self, queue):
        """A queue's definition at the end, when it holds no job back."""
        return queue

    def _definitions(self):
        definitions = Definitions()
        definitions.restore(self.world.bus.stored[JOB_EXISTENCE.name, 0])
        return definitions


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_job_ends_once_and_nothing_is_left(seed):
    run = Run(seed)
    run.play()
    assert run.rules.launched


@pytest.mark.parametrize("seed", range(SEEDS))
def test_preemption_settles_while_no_attempt_ends_by_itself(seed):
    run = Run(seed, endless_job)
    run.world.is_endless = True
    for _ in range(3):
        run.storm(40)
        run.pause(100_000)
        run.rules.check_slots_are_in_use()
        preemptions = run.rules.preemptions
        run.pause(20_000)
        assert run.rules.preemptions == preemptions


def test_the_rules_catch_a_grant_beyond_the_quota(monkeypatch):
    def one_too_many(usage, queue, charge):
        return usage.nominal_room(queue, charge) + 1

    monkeypatch.setattr(QuotaUsage, "room", one_too_many)
    with pytest.raises(AssertionError, match="is over its quota"):  # noqa: PT012
        for seed in range(50):
            Run(seed).play()


def test_the_rules_catch_a_job_that_uses_stale_grants(monkeypatch):
    def gullible(state, answer, batch):
        if job := state.jobs.get(answer.uid):
            claims.on_answer(state, replace(answer, epoch=job.record.epoch), batch)

    for answer in (Grant, Evict):
        monkeypatch.setitem(rescheduler._HANDLERS, answer, gullible)
    with pytest.raises(AssertionError, match="an attempt has no slot"):  # noqa: PT012
        for seed in range(50):
            Run(seed).play()


def test_the_rules_catch_a_job_that_takes_slots_under_a_quota(monkeypatch):
    monkeypatch.setattr(claims, "_may_take_slots", lambda job, route: True)
    with pytest.raises(AssertionError, match="a job took slots in a queue"):
        Run(0).play()


def test_the_rules_catch_a_watchdog_that_never_acts(monkeypatch):
    def guarded_job(random, job_id):
        return some_job(random, job_id) | {"stop_after_disconnect": "3s", "stop_grace": "1s"}

    monkeypatch.setattr(ScriptedDriver, "_watch", lambda self, attempt: None)
    with pytest.raises(AssertionError, match="two copies of an index overlap"):  # noqa: PT012
        # Few seeds cut a node off at the right time, so the search begins at one that does.
        for seed in range(14, 100):
            Run(seed, guarded_job).play()
