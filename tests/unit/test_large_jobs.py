"""No record and no step grows with the number of a job's indexes."""

import json
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from klamm.local.simulation import Simulation
from klamm_schemas.scenario import Scenario
from klamm_schemas.selection import Selection
from klamm_schemas.topics import TOPICS
from tests.support.stories import ONE_NODE, Story, exits, submit


def measure(completions, seconds):
    """The largest record, and the most bytes in one second, while every other index fails."""
    runs = {index: exits(1) for index in range(1, 64 * seconds + 64, 2)}
    steps = [submit("a", completions=completions, parallelism=64, runs=runs)]
    simulation = Simulation(
        Scenario.model_validate({"nodes": ONE_NODE, "steps": steps, "until": seconds})
    )
    sizes, by_second = [], Counter()

    def note(key, value):
        sizes.append(len(value or b""))
        by_second[simulation.timeline.now_ms] += sizes[-1]

    for topic in TOPICS:
        simulation.bus.listen(topic, note)
    simulation.play()
    (job,) = simulation.view.statuses()
    assert job.failed == job.succeeded == 32 * seconds
    return max(sizes), max(by_second.values())


def test_a_million_indexes_that_fail_alternately_cost_per_step_what_a_few_thousand_do():
    small, large = measure(5000, seconds=70), measure(1_000_000, seconds=280)
    assert large[0] < 1.1 * small[0]
    assert large[1] < 1.1 * small[1]


def test_only_the_selected_indexes_run():
    job = Story(submit("a", completions=10_000, indexes="3,4095-4097,9999"))["a"]
    assert (job.state, job.completions, job.completed_indexes) == (
        "succeeded",
        5,
        "3,4095-4097,9999",
    )
    assert len(job.attempts) == 5


def test_half_a_million_scattered_indexes_fit_in_one_small_record():
    selection = Selection.of(((i, i) for i in range(1, 1_000_000, 2)), 1_000_000)
    assert len(json.dumps(str(selection))) < 1000
    assert Selection.parse(str(selection), 1_000_000).bits == selection.bits


@given(st.sets(st.integers(0, 300), min_size=1))
def test_a_selection_reads_back_and_is_walked_in_order(indexes):
    selection = Selection.parse(str(Selection.of(((i, i) for i in indexes), 301)), 301)
    walked = [selection.next_from(0)]
    while len(walked) < selection.size:
        walked.append(selection.next_from(walked[-1] + 1))
    assert walked == sorted(indexes)
