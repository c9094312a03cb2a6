"""Stories across the four cores, message by message. They are the quickest way to see them work.

Each `.txt` file here has a scenario, a line of dashes, and the transcript that the scenario must
give. `make transcripts` writes the transcripts again; read the difference before you commit it.
"""

import os
from pathlib import Path

import pytest
import yaml

from klamm.local.simulation import Simulation
from klamm_schemas.scenario import Scenario
from tests.support.invariants import Invariants
from tests.transcripts.transcript import Transcript

DIVIDER = "\n----\n"
FILES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_cores_say_what_the_transcript_does(path):
    scenario, _, expected = path.read_text().partition(DIVIDER)
    simulation = Simulation(Scenario.model_validate(yaml.safe_load(scenario)))
    transcript, invariants = Transcript(simulation), Invariants(simulation.bus)
    simulation.play()
    invariants.check_everything()
    if os.environ.get("KLAMM_TEST_REWRITE"):
        path.write_text(scenario + DIVIDER + transcript.text())
    else:
        assert transcript.text() == expected
