"""Where Kueue's best fit puts a gang."""

import json
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.support.stories import Story

FOLDER = Path(__file__).with_name("cases") / "topology"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_the_gang_is_on_the_expected_nodes(name):
    scenario = yaml.safe_load((FOLDER / f"{name}.yaml").read_text())
    story = Story(*scenario["steps"], nodes=scenario["nodes"])
    placed = {job.id: Counter(attempt.node for attempt in job.attempts) for job in story.jobs}
    assert placed == EXPECTED[name]["nodes"]
