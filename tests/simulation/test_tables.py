"""Seeded runs under faults of jobs with rows, results, growing memory and requeued timeouts."""

import json
from collections import Counter, defaultdict

import pytest

from klamm.local.scripted import ScriptedOutcome
from klamm.rescheduler.handlers import results
from klamm.rescheduler.state.job import Job
from klamm_schemas.topics import EVENTS, JOB_PROGRESS, LEASES
from tests.simulation import storms, test_faults
from tests.simulation.seeds import SEEDS
from tests.simulation.users import NODES, some_job

FIRST_BYTES, MOST_BYTES = 100, 400


def table_job(random, job_id):
    job = some_job(random, job_id)
    job["each"] = [{"N": str(index)} for index in range(job.pop("completions") or 1)]
    job["resources"]["memory"] = FIRST_BYTES
    job["memory_after_oom"] = {"max": MOST_BYTES}
    if random.random() < 0.4:
        job |= {"timeout": "1s", "on_timeout": "requeue", "active_deadline": "60s"}
    return job


class TableRun(test_faults.Run):
    def __init__(self, seed, monkeypatch):
        roomy = [(pool, name, has | {"memory": 2000}, *rest) for pool, name, has, *rest in NODES]
        monkeypatch.setattr(storms, "NODES", roomy)
        super().__init__(seed, table_job)
        self.seen = Counter()
        self.stored_results = defaultdict(dict)
        self.limits = {}
        self.outgrown = Counter()
        for driver in self.world.drivers.values():
            driver._script = self._script
        self.world.bus.listen(LEASES, self._on_lease)
        self.world.bus.listen(JOB_PROGRESS, self._on_progress)
        self.world.bus.listen(EVENTS, lambda _, value: self._on_event(json.loads(value)))

    def _script(self, task):
        attempt = task.present.attempt
        limit = self.limits[attempt] = dict(task.launch.limits_milli)["memory"] // 1000
        assert limit == dict(task.present.resources_milli)["memory"] // 1000
        assert limit > self.outgrown[attempt.uid, attempt.index], "a retry has no more memory"
        duration_ms, exit_code, *_ = self.world.script(task)
        peak = self.world.random.choice([50, 50, 150, 300, 500])
        return ScriptedOutcome(min(duration_ms, 2000), exit_code, peak, str(attempt.number))

    def _on_lease(self, key, value):
        if value and key.count(b"/") == 4:
            assert json.loads(value)["row"] == {"N": key.decode().split("/")[3]}

    def _on_progress(self, key, value):
        if value and b"/result/" in key:
            result = json.loads(value)
            self.stored_results[key.decode().split("/")[0]][result["index"]] = result["text"]

    def _on_event(self, event):
        uid = event["uid"]
        if event["type"] == "attempt_ended" and "its next attempt asks for" in event["message"]:
            self.seen["outgrown"] += 1
            self.outgrown[uid, event["index"]] = self.limits[uid, event["index"], event["number"]]
        elif event["type"] == "attempt_ended" and "costs no retry" in event["message"]:
            self.seen["requeued"] += 1

    def check_results(self):
        for uid, history in self.rules.histories.items():
            successes = [end for end in history.ends if end["state"] == "succeeded"]
            expected = {end["index"]: str(end["number"]) for end in successes}
            assert self.stored_results[uid] == expected, "a result is not of its index's success"
            self.seen["results"] += len(expected)


def test_each_index_has_the_result_of_its_success_and_retries_have_more_memory(monkeypatch):
    seen = Counter()
    for seed in range(SEEDS // 2):
        run = TableRun(seed, monkeypatch)
        run.play()
        run.check_results()
        seen += run.seen
    assert seen.keys() == {"outgrown", "requeued", "results"}


def test_the_rules_catch_a_job_that_forgets_its_memory(monkeypatch):
    def only_noted(job, request_milli):
        job.record.memory_milli = request_milli

    monkeypatch.setattr(Job, "ask_for_memory", only_noted)
    with pytest.raises(AssertionError, match="a retry has no more memory"):  # noqa: PT012
        for seed in range(20):
            TableRun(seed, monkeypatch).play()


def test_the_rules_catch_a_result_that_is_lost(monkeypatch):
    monkeypatch.setattr(results, "store", lambda job, ended, batch: ended)
    with pytest.raises(AssertionError, match="a result is not of"):  # noqa: PT012
        for seed in range(20):
            run = TableRun(seed, monkeypatch)
            run.play()
            run.check_results()
