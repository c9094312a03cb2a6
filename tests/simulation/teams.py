"""What teams with budgets, limits and weights might send, and a recount of what they have held."""

import json
import math
from collections import Counter

import pytest

from klamm.model.definitions import Definitions
from klamm_schemas.durations import format_instant
from klamm_schemas.topics import PLACEMENTS
from tests.simulation.users import COHORTS, LIMITED, NODES, some_job, some_queue, sometimes

DAY_MS = 86_400_000
HALF_LIFE_S = 30
NOT_ON_ONE_HOST = {"key": "host", "operator": "not_in", "values": [NODES[0][1]]}


def team_job(random, job_id):
    job = some_job(random, job_id) | sometimes(random, 0.8, user=random.choice(["ada", "bob"]))
    job |= sometimes(random, 0.3, on_preemption="requeue")
    job |= sometimes(random, 0.2, node_affinity=[{"match": [NOT_ON_ONE_HOST]}])
    if "gpu" in job["resources"]:
        # No other host has one.
        job.pop("node_affinity", None)
    if job.get("gang"):
        job.pop("gang_label", None)
        job["topology"] = {"levels": ["zone", "host"]} | sometimes(random, 0.5, required="zone")
    elif job["completions"] == 12 and job["parallelism"] == 8:
        job |= {"min_parallelism": 3, "resources": {"cpu": 1}}
    return job


def team_queue(random, name):
    """Each has a budget and a half-life from first to last, so that all its use is counted."""
    budget = {"hours": {"cpu": random.choice([0.003, 0.01, 0.03, 9])}, "per": "day"}
    fields = {"budget": budget, "half_life": HALF_LIFE_S}
    fields |= sometimes(random, 0.5, max_running_jobs_per_user=1)
    fields |= sometimes(random, 0.2, max_timeout="8s", defaults={"timeout": "3s"})
    return some_queue(random, name) | fields


def team_command(random, now_ms):
    match random.randrange(4):
        case 0 | 1:
            name = random.choice([*LIMITED])
            return name, {"type": "apply_queue", "queue": team_queue(random, name)}
        case 2:
            name = random.choice(COHORTS)
            parent = random.choice([None, *(other for other in COHORTS if other != name)])
            cohort = {"name": name, "parent": parent, "weight": random.choice([None, 0, 1, 3])}
            return name, {"type": "apply_cohort", "cohort": cohort}
    pool, name, _, labels, _ = random.choice(NODES)
    at = format_instant(now_ms + random.choice([2000, 40_000]))
    which = random.choice([{"node": name}, {"labels": labels}])
    return name, random.choice(
        [
            {"type": "drain", "pool": pool, "at": at, **which},
            {"type": "uncordon", "pool": pool, **which},
        ]
    )


class PastUseRecount:
    """From the leases, and from the ends that the events give."""

    def __init__(self, bus, usage):
        self.bus, self.usage = bus, usage
        self.checked = set()
        self.seen = Counter()

    def check_new_leases(self, partition):
        """Call this after each step of a scheduler."""
        stored = self.bus.stored[PLACEMENTS.name, partition.id.number]
        new = [attempt for attempt in self.usage.placements if attempt not in self.checked]
        self.checked.update(new)
        if not new:
            return
        known = Definitions()
        known.restore(stored)
        for attempt in new:
            pool, placement = self.usage.placements[attempt]
            work = json.loads(stored[f"{attempt[0]}/work"])["work"]
            executor = json.loads(stored[f"~executor/{pool}/{placement['node']}"])
            if drain_at_ms := executor["drains_at_ms"].get(placement["node"]):
                over_at_ms = placement["leased_at_ms"] + work.get("runtime_ms", math.inf)
                assert over_at_ms <= drain_at_ms, "an attempt could outlast its node"
                self.seen["before a drain"] += 1
            self._check_budget(known, pool, placement)

    def _check_budget(self, known, pool, placement):
        queue, now_ms = known.queues.get(placement["metered_queue"]), placement["leased_at_ms"]
        if queue and queue.budget:
            today_ms = now_ms - now_ms % DAY_MS
            # Only the attempts whose end is known by now, so the sum may be short.
            held = self._held(pool, queue.name)
            spent = sum(cpu * max(0, end - max(start, today_ms)) for start, end, cpu in held)
            assert spent < queue.budget.hours["cpu"] * 1000 * 3_600_000, "the budget was spent"

    def check_records(self):
        """Call this once every attempt has ended."""
        for (topic, _), stored in self.bus.stored.items():
            for key, value in stored.items():
                if topic == PLACEMENTS.name and key.startswith("~past-use/"):
                    self._check_record(json.loads(value))

    def _check_record(self, record):
        days, faded = Counter(), 0
        mean_life_ms = 1000 * HALF_LIFE_S / math.log(2)
        for start, end, cpu in self._held(record["pool"], record["queue"]):
            for day in {start - start % DAY_MS, end - end % DAY_MS}:
                days[day] += cpu * (min(end, day + DAY_MS) - max(start, day))
            left = [math.exp((at - record["until_ms"]) / mean_life_ms) for at in (start, end)]
            faded += cpu * mean_life_ms * (left[1] - left[0])
        stored = Counter({int(day): amounts["cpu"] for day, amounts in record["days"].items()})
        assert stored == days, "a budget differs from its recount"
        expected = pytest.approx(faded, rel=1e-6, abs=1)
        assert record["faded"].get("cpu", 0) == expected, "past use differs from its recount"
        self.seen["days"] = max(self.seen["days"], len(+days))

    def _held(self, pool, queue):
        for attempt, (own_pool, placement) in self.usage.placements.items():
            is_own = (own_pool, placement["metered_queue"]) == (pool, queue)
            if is_own and attempt in self.usage.ends_ms:
                start = placement["leased_at_ms"]
                end = max(start, self.usage.ends_ms[attempt])
                yield start, end, dict(placement["resources_milli"])["cpu"]
