"""Every cell of the table of transitions that a user can reach, through the real cores."""

import pytest

from klamm.local.scripted import ScriptedDriver
from tests.support.stories import Story, order, submit

REACHED_BY = {
    "active": [],
    "suspended": [order("suspend", "a", 1)],
    "ending": [order("cancel", "a", 19)],
    "finished": [order("cancel", "a", 1)],
}
# The command's result, and the job's state once it has taken effect.
EXPECTED = """
          active               suspended            ending               finished
suspend   suspended:suspended  suspended:suspended  rejected:cancelled   rejected:cancelled
resume    resumed:running      resumed:running      rejected:cancelled   rejected:cancelled
retry     retried:running      retried:suspended    rejected:cancelled   rejected:cancelled
update    updated:running      updated:suspended    rejected:cancelled   rejected:cancelled
cancel    cancelling:cancelled cancelling:cancelled rejected:cancelled   rejected:cancelled
delete    deleting:cancelled   deleting:cancelled   deleting:cancelled   deleted:cancelled
"""
PHASES, *ROWS = (line.split() for line in EXPECTED.strip().splitlines())
CELLS = [
    (verb, phase, cell) for verb, *cells in ROWS for phase, cell in zip(PHASES, cells, strict=True)
]


@pytest.mark.parametrize(("verb", "phase", "expected"), CELLS)
def test_a_command_in_each_phase(monkeypatch, verb, phase, expected):
    def stop_slowly(self, attempt):
        self._timeline.after(5000, lambda: self.end(attempt, "stopped", 143, ""))

    monkeypatch.setattr(ScriptedDriver, "stop", stop_slowly)
    fields = {"priority": 1} if verb == "update" else {}
    steps = [submit("a", duration=100), *REACHED_BY[phase], order(verb, "a", 20, **fields)]
    story = Story(*steps, until=40)
    (result,) = (e["type"] for e in story.events if e["request_id"] == str(len(steps) - 1))
    assert f"{result}:{story['a'].state}" == expected
    assert ("deleted" in story.types()) == (verb == "delete")
