"""Plays a scenario on the real cores, and keeps every record that is written.

The release runs this module too, when its records are made.
"""

import json
from functools import partial
from pathlib import Path
from random import Random
from unittest.mock import patch

import yaml
from pydantic_core import to_jsonable_python

from klamm.local import simulation
from klamm.runtime.memory import MemoryBus
from klamm.view.catalog import Catalog
from klamm_schemas.scenario import Scenario
from klamm_schemas.topics import COMMANDS, TOPICS

STATE_TOPICS = ("job-existence", "job-progress", "assigned-queues", "placements")
FILLER = {"type": "cancel", "id": "nothing"}
FLOOD = 540


def read_scenario():
    return yaml.safe_load(Path(__file__).with_name("scenario.yaml").read_text())


def play_everything():
    """The scenario, with a flood of commands that is large enough to make a backlog."""
    scenario = read_scenario()
    scenario["steps"] += [{"at": "110s", "command": FILLER}] * FLOOD
    return Play(scenario).run()


class _Bus(MemoryBus):
    """Commands arrive on partition 1, so the deduper has to forward some of them."""

    def produce(self, topic, key, value):
        if topic == COMMANDS:
            self.append({(topic.name, 1): [(key.encode(), value)]})
        else:
            super().produce(topic, key, value)


class Play:
    """Like a cluster, and unlike `klamm simulate`, it meters usage and has two partitions."""

    def __init__(self, scenario, kind=simulation.Simulation, seed=0):
        def make_bus(cores, _):
            return _Bus(cores, Random(seed), partitions=2)

        with (
            patch.object(simulation, "cores", partial(simulation.cores, is_metered=True)),
            patch.object(simulation, "MemoryBus", make_bus),
        ):
            self.simulation = kind(Scenario.model_validate(scenario))
        self.bus = self.simulation.bus
        self.records = []
        """The topic, the key and the bytes of each, in the order of writing."""
        for topic in TOPICS:
            self.bus.listen(topic, partial(self._note, topic.name))

    def _note(self, topic, key, value):
        self.records.append((topic, key.decode(), value))

    def run(self):
        self.simulation.play()
        return self

    def restore(self):
        """Every partition starts again from its records."""
        for service, number in list(self.bus.partitions):
            self.bus.restore(service, number)

    def latest(self, topic):
        """What compaction would leave of a topic."""
        values = {key: value for name, key, value in self.records if name == topic}
        return {key: json.loads(value) for key, value in values.items() if value}

    def view(self):
        """What the gateway would show. Unlike the simulation's view, it has no deleted job."""
        stored = self.latest("job-progress")
        jobs = [job for job in self.simulation.view.statuses() if f"{job.uid}/job" in stored]
        catalog = Catalog({key: json.dumps(value) for key, value in self.latest("catalog").items()})
        return to_jsonable_python(
            {
                "jobs": {job.id: job for job in jobs},
                "queues": catalog.queues(0),
                "nodes": [catalog.with_load(node) for node in catalog.nodes()],
            }
        )
