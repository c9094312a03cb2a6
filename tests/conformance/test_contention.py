"""Scenarios of a full cluster. Each file opens with the fault that it would show."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.stories import Story, seconds

FOLDER = Path(__file__).with_name("cases") / "contention"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_the_scenario_holds(name):
    scenario, expected = yaml.safe_load((FOLDER / f"{name}.yaml").read_text()), EXPECTED[name]
    story = Story(*scenario["steps"], nodes=scenario["nodes"])
    assert {job.state for job in story.jobs} == {"succeeded"}
    for job_id, latest in expected.get("starts_by", {}).items():
        assert min(story.starts(job_id)) <= latest, job_id
    for job_id, latest in expected.get("ends_by", {}).items():
        assert seconds(story[job_id].finished_at) <= latest, job_id
    if "preempted_at_most" in expected:
        assert len(story.preempted()) <= expected["preempted_at_most"]
