"""Random graphs of dependencies under seeded faults, held against what each `when` means."""

import pytest

from klamm.local.scripted import START_MS
from klamm.rescheduler.policy import dependencies
from klamm.rescheduler.state.gates import Gates
from klamm_schemas.durations import format_instant
from tests.simulation.seeds import SEEDS
from tests.simulation.storms import Storm

JOBS, INDEXES = 7, 4


class Pipeline(Storm):
    def __init__(self, seed):
        super().__init__(seed)
        self.parents, self.not_before_ms = {}, {}
        self.world.on_launch = self.on_launch

    def play(self):
        random = self.world.random
        for number in range(JOBS):
            earlier = random.sample(range(number), min(number, random.choice([1, 1, 2])))
            whens = ["index", "index", "index", "succeeded", "finished", "failed"]
            self.parents[f"j{number}"] = {f"j{other}": random.choice(whens) for other in earlier}
            self.not_before_ms[f"j{number}"] = START_MS + random.choice([0, 0, 20_000])
        for job_id in random.sample(list(self.parents), JOBS):
            self.command(job_id, {"type": "submit", "job": self._job(job_id)})
        # All are in before a stalled link could use up the grace for a missing parent.
        self.pause(1)
        self.storm(120, self._meddle)
        for job_id in self.parents:
            self.command(job_id, {"type": "resume", "id": job_id})
        self.calm(lambda: not self.rules.unfinished())
        for job_id in self.parents:
            self._check_ending(job_id)
            self.command(job_id, {"type": "delete", "id": job_id})
        self.calm(lambda: not self.rules.leftovers())

    def on_launch(self, driver, task):
        self.rules.on_launch(driver, task)
        index = task.present.attempt.index
        assert self.world.timeline.now_ms >= self.not_before_ms[task.job_id], "it started early"
        for parent, when in self.parents[task.job_id].items():
            assert index in self._allowed_by(parent, when), "an index started before its parent"

    def _job(self, job_id):
        return {
            "id": job_id,
            "command": "x",
            "completions": INDEXES,
            "parallelism": self.world.random.choice([1, 4]),
            "backoff_limit_per_index": 1,
            "reschedule": {"delay": "1s"},
            "depends_on": [{"id": i, "when": when} for i, when in self.parents[job_id].items()],
            "not_before": format_instant(self.not_before_ms[job_id]),
        }

    def _meddle(self):
        random = self.world.random
        if random.random() < 0.1:
            job_id = random.choice(list(self.parents))
            verb = random.choice(["suspend"] * 3 + ["resume"] * 6 + ["cancel"])
            self.command(job_id, {"type": verb, "id": job_id})

    def _history(self, job_id):
        histories = self.rules.histories.values()
        return next(history for history in histories if history.events[0]["job_id"] == job_id)

    def _allowed_by(self, parent, when):
        history = self._history(parent)
        if when == "index":
            return {end["index"] for end in history.ends if end["state"] == "succeeded"}
        is_met = history.finished and when in ("finished", history.finished["state"])
        return set(range(INDEXES)) if is_met else set()

    def _check_ending(self, job_id):
        history, allowed = self._history(job_id), set(range(INDEXES))
        if history.finished["reason"] == "Cancelled":
            return
        for parent, when in self.parents[job_id].items():
            allowed &= self._allowed_by(parent, when)
        assert history.ends_by_index.keys() == allowed, "an index that could run did not"
        if not allowed:
            assert history.finished["reason"] in ("DependencyFailed", "NotNeeded")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_exactly_the_indexes_run_whose_dependencies_came_true(seed):
    Pipeline(seed).play()


def test_the_rules_catch_a_gate_that_heeds_only_some_indexes(monkeypatch):
    meet = Gates.meet
    monkeypatch.setattr(
        Gates, "meet", lambda self, of, chunk, bits: meet(self, of, chunk, bits | 8)
    )
    with pytest.raises(AssertionError, match="an index started before its parent"):  # noqa: PT012
        for seed in range(20):
            Pipeline(seed).play()


def test_the_rules_catch_a_job_that_gives_up_too_soon(monkeypatch):
    def strict(answer, when):
        return dependencies.outcome_after(answer, "succeeded")

    monkeypatch.setattr("klamm.rescheduler.handlers.dependencies.outcome_after", strict)
    with pytest.raises(AssertionError, match=r"could run did not|before its parent"):  # noqa: PT012
        for seed in range(20):
            Pipeline(seed).play()
