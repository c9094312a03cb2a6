"""Plays a scenario on the real cores, and keeps every record that is written.

The release runs this module too, when its records are made.
"""

import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

import yaml
from pydantic_core import to_jsonable_python

from klamm.local import simulation
from klamm_schemas.scenario import Scenario
from klamm_schemas.topics import TOPICS

STATE_TOPICS = ("job-existence", "job-progress", "assigned-queues", "placements")


def read_scenario(name):
    return yaml.safe_load((Path(__file__).with_name("scenarios") / f"{name}.yaml").read_text())


class Play:
    """Like a cluster, and unlike `klamm simulate`, it meters usage and has several partitions."""

    def __init__(self, scenario, partitions=2, kind=simulation.Simulation):
        with (
            patch.object(simulation, "cores", partial(simulation.cores, is_metered=True)),
            patch.object(
                simulation, "MemoryBus", partial(simulation.MemoryBus, partitions=partitions)
            ),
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

    def statuses(self):
        return to_jsonable_python(self.simulation.view.statuses())
