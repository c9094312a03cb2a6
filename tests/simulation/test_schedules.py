"""Schedules under seeded faults. Each time has exactly one run, or one event that says why not."""

import json
from collections import Counter, defaultdict

import pytest

from klamm.deduper import schedule_runs
from klamm_schemas.topics import EVENTS
from tests.simulation.seeds import SEEDS
from tests.simulation.storms import Storm
from tests.support.stories import seconds

PERIOD_S = 10
OVERLAPS = ["allow", "skip", "replace"]
# A run is deleted as it ends, so its id would not keep it from being started again.
JOB = {"command": "x", "ttl_after_finished": 0, "timeout": 25}
STAGES = [
    JOB | {"id": "first", "ttl_after_finished": 20},
    JOB | {"id": "second", "depends_on": ["first"]},
]


class Schedules(Storm):
    """Each is named after its `overlap`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.events = defaultdict(list)
        self.accepted = Counter()
        self.live_runs = defaultdict(Counter)
        self.contents = {
            n: self.world.random.choice([{"job": JOB}, {"jobs": STAGES}]) for n in OVERLAPS
        }
        self.world.bus.listen(EVENTS, lambda _, value: self._on_event(json.loads(value)))

    def play(self):
        for name in OVERLAPS:
            self._apply(name)
        self.pause(1)
        self.storm(150, self._meddle)
        self.pause(6000)
        for name in OVERLAPS:
            self.command(name, {"type": "delete_schedule", "name": name})
        self.calm(lambda: not self.rules.leftovers() and len(self.rules.results) == self.commands)
        for name in OVERLAPS:
            self._check_times(name)
        submitted = [i for e in self._of_all("run_started") for i in e["job_ids"]]
        assert self.accepted == Counter(submitted) == Counter(set(submitted)), "a run was doubled"
        assert set(self.rules.results.values()) == {1}, "a command has two results"

    def _apply(self, name):
        schedule = {"name": name, "cron": f"*/{PERIOD_S} * * * * *", "overlap": name}
        self.command(name, {"type": "apply_schedule", "schedule": schedule | self.contents[name]})

    def _meddle(self):
        random = self.world.random
        name = random.choice(OVERLAPS)
        match random.randrange(30):
            case 0:
                self._apply(name)
            case 1:
                self.command(name, {"type": "trigger_schedule", "name": name})

    def _of_all(self, kind):
        return [e for events in self.events.values() for e in events if e["type"] == kind]

    def _on_event(self, event):
        if event.get("name") in OVERLAPS:
            self.events[event["name"]].append(event)
        elif event["type"] in ("accepted", "finished"):
            name, labels = event["labels"]["klamm/schedule"], event["labels"]
            runs, run_id = self.live_runs[name], labels.get("klamm/pipeline", event["job_id"])
            runs[run_id] += 1 if event["type"] == "accepted" else -1
            self.accepted[event["job_id"]] += event["type"] == "accepted"
            assert name == "allow" or len(+runs) <= 1, "two runs overlap"
        else:
            assert event["type"] != "duplicate", "a run was doubled"

    def _check_times(self, name):
        applied, *_, deleted = events = self.events[name]
        answers = [e for e in events if e["type"] in ("run_started", "run_skipped")]
        timed = [event for event in answers if event["request_id"] is None]
        times = sorted(seconds(event["run_id"].partition("@")[2]) for event in timed)
        due = range(int(seconds(applied["next_at"])), int(seconds(deleted["time"])) + 1, PERIOD_S)
        assert times == list(due), "a time has no run, or two"
        assert name != "allow" or all(event["type"] == "run_started" for event in answers)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_time_has_one_run_through_any_crash(seed):
    schedules = Schedules(seed)
    schedules.play()
    assert schedules.accepted


def test_the_rules_catch_a_time_that_is_not_stored_with_its_run(monkeypatch):
    save = schedule_runs.save

    def only_after_commands(schedule, batch):
        if not schedule.runs:
            save(schedule, batch)

    monkeypatch.setattr(schedule_runs, "save", only_after_commands)
    with pytest.raises(AssertionError, match=r"doubled|no run, or two"):  # noqa: PT012
        for seed in range(20):
            Schedules(seed).play()


def test_the_rules_catch_runs_that_overlap(monkeypatch):
    monkeypatch.setattr(schedule_runs, "start", schedule_runs._submit)
    with pytest.raises(AssertionError, match="two runs overlap"):  # noqa: PT012
        for seed in range(20):
            Schedules(seed).play()
