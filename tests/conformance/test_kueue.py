"""Kueue's answers, through the real cores. Every job runs for longer than the story lasts."""

import json
from pathlib import Path

import pytest

from tests.support.stories import Story, define, submit

CASES = json.loads(Path(__file__).with_name("cases").joinpath("kueue-admission.json").read_text())
AMPLE = [{"name": "n", "resources": {"cpu": 10_000, "gpu": 1000, "memory_gib": 10_000}}]


def job(entry, at):
    resources = {"cpu": 0} | entry["requests"]
    fields = {"queue": entry["queue"], "priority": entry["priority"], "resources": resources}
    return submit(entry["name"], at=at, duration="1d", **fields)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_admission_gives_kueues_answer(case):
    story = Story(
        *(define("queue", **queue) for queue in case["queues"]),
        *(job(entry, at=1 + number) for number, entry in enumerate(case["admitted"])),
        *(job(entry, at=100) for entry in case["incoming"]),
        nodes=AMPLE,
        until=200,
    )
    assert all(story.starts(entry["name"])[0] < 100 for entry in case["admitted"])
    found = {"admitted": set(), "pending": set(), "preempted": set()}
    for status in story.jobs:
        states = [attempt.state for attempt in status.attempts]
        kind = {(): "pending", ("running",): "admitted", ("preempted",): "preempted"}
        found[kind[tuple(states)]].add(status.id)
    assert found == {kind: set(names) for kind, names in case["expect"].items()}
