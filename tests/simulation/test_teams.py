"""Seeded runs under faults of teams with budgets, limits on users, weights and planned drains."""

from collections import Counter

import pytest

from klamm.admission.state.queues import QuotaQueue
from klamm.local import scripted
from klamm.runtime.core import ADMISSION, SCHEDULER
from klamm.scheduler.state.drains import PlannedDrains
from klamm.scheduler.state.past_use import PastUse
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.queues import PoolQueue
from tests.simulation import storms, test_faults
from tests.simulation.seeds import SEEDS
from tests.simulation.teams import DAY_MS, PastUseRecount, team_command, team_job, team_queue
from tests.simulation.users import NODES, some_command

BEFORE_MIDNIGHT_MS = scripted.START_MS + DAY_MS - 70_000


class TeamRun(test_faults.Run):
    def __init__(self, seed, monkeypatch):
        hosts = [(*node[:3], node[3] | {"host": node[1]}, node[4]) for node in NODES]
        monkeypatch.setattr(storms, "NODES", hosts)
        monkeypatch.setattr(scripted, "START_MS", BEFORE_MIDNIGHT_MS)
        monkeypatch.setattr(test_faults, "some_queue", team_queue)
        super().__init__(seed, team_job)
        self.past_use = PastUseRecount(self.world.bus, self.usage)
        self.world.after_step = self._after_step
        # No job runs before its queue's definition has reached its scheduler.
        self.pause(1000)

    def _after_step(self, partition):
        self.rules.after_step(partition)
        if partition.service is SCHEDULER:
            self.past_use.check_new_leases(partition)
        if partition.service is ADMISSION:
            queues = partition.core.state.trees.queues.values()
            self.past_use.seen["running past the budget"] += any(
                q.spent and q.slots for q in queues
            )

    def _send_some_commands(self):
        random = self.world.random
        for _ in range(random.choice([0, 1, 1, 3])):
            key, command = some_command(random, self.make_job)
            if command["type"].endswith(("_queue", "_cohort")) or "node" in command:
                key, command = team_command(random, self.world.timeline.now_ms)
            self.command(key, command)

    def lifted(self, queue):
        return queue | {"budget": {"hours": {"cpu": 9}, "per": "day"}, "half_life": 30}

    def play(self):
        super().play()
        self.past_use.check_records()


def test_budgets_limits_and_shares_agree_with_a_recount(monkeypatch):
    seen = Counter()
    for seed in range(SEEDS):
        run = TeamRun(seed, monkeypatch)
        run.play()
        seen |= run.past_use.seen
    assert seen["days"] == 2
    assert seen["running past the budget"]
    assert seen["before a drain"]


def forgetful_end(past_use, resources_milli, at_ms, now_ms, end=PastUse.end):
    end(past_use, resources_milli, now_ms, now_ms)


def selfish_recount(queue, names):
    for name in names:
        queue.counted[name] = queue.past.with_present(name, queue.used[name])


@pytest.mark.parametrize(
    ("owner", "method", "fault", "caught"),
    [
        (QuotaQueue, "is_user_at_limit", lambda *_: False, "a user is over the limit"),
        (PastUse, "end", forgetful_end, "a budget differs"),
        (PoolQueue, "_recount", selfish_recount, "a cohort differs"),
        (PlannedDrains, "note", lambda *_: None, "could outlast its node"),
    ],
)
def test_the_rules_catch_a_fault(monkeypatch, owner, method, fault, caught):
    monkeypatch.setattr(owner, method, fault)
    with pytest.raises(AssertionError, match=caught):  # noqa: PT012
        for seed in range(20):
            TeamRun(seed, monkeypatch).play()


def test_the_rules_catch_a_budget_that_nothing_enforces(monkeypatch):
    monkeypatch.setattr(Pool, "is_out_of_budget", lambda *_: False)
    monkeypatch.setattr(QuotaQueue, "spent_of", lambda *_: [])
    with pytest.raises(AssertionError, match="the budget was spent"):  # noqa: PT012
        for seed in range(20):
            TeamRun(seed, monkeypatch).play()
