"""State that an earlier release stored must open whole. A file in `stored/` is never edited.

Each `format-1*.jsonl` holds the state topics of a cluster that stopped ten seconds into the
virtual clock, with a job in each condition. `tests/release` opens the folders beside them.
"""

import json
from pathlib import Path

from klamm.local.scripted import START_MS, ScriptedOutcome
from klamm.local.simulation import Simulation
from klamm_schemas.scenario import Scenario
from tests.support.stories import order, submit, undefine


class Reopened(Simulation):
    def _script(self, task):
        return ScriptedOutcome(1000, 0)


def reopened(name, *steps):
    path = Path(__file__).with_name("stored") / f"{name}.jsonl"
    nodes = [{"name": "n", "resources": {"cpu": 8, "gpu": 1}}]
    simulation = Reopened(Scenario.model_validate({"nodes": nodes, "steps": list(steps)}))
    simulation.timeline.advance(START_MS + 10_000)
    for topic, key, value in map(json.loads, path.read_text().splitlines()):
        simulation.bus.append({(topic, 0): [(key.encode(), json.dumps(value).encode())]})
    for service, number in list(simulation.bus.partitions):
        simulation.bus.restore(service, number)
    simulation.play()
    return simulation


def outcomes(simulation):
    return {job.id: (job.state, job.completed_indexes) for job in simulation.view.statuses()}


def test_every_stored_job_is_known_and_runs_to_its_end():
    steps = [submit("done", at=20, labels={"team": "a"}), order("resume", "suspended", at=20)]
    simulation = reopened("format-1", *steps)
    assert simulation.refusals == ["at 20s, submit done: job done exists"]
    assert outcomes(simulation) == {
        "done": ("succeeded", "0"),
        "running": ("succeeded", "0,2-4"),
        "queued": ("succeeded", "0,1"),
        "backing-off": ("succeeded", "0,1"),
        "dependent": ("succeeded", "0"),
        "parked": ("succeeded", "0"),
        "suspended": ("succeeded", "0"),
    }


def test_gangs_evictions_and_definitions_are_known_too():
    simulation = reopened("format-1-sharing", undefine("alias", "short", at=20))
    assert simulation.refusals == []
    assert outcomes(simulation) == {
        "gang": ("succeeded", "0,1"),
        "yielding": ("succeeded", "0-5"),
        "promised": ("succeeded", "0"),
    }
