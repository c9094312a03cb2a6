import json
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.stories import Story, seconds, submit

CASES = json.loads((Path(__file__).with_name("cases") / "nomad-delays.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_retries_are_delayed_and_limited_as_in_nomad(case):
    policy = case["policy"]
    reschedule = {
        "delay": policy["delay_s"],
        "delay_function": policy["delay_function"],
        "max_delay": policy["max_delay_s"] or None,
        "attempts": None if policy["unlimited"] else policy["attempts"],
        "interval": policy["interval_s"] or None,
    }
    runs = [{"exit_code": 1, "duration": duration} for duration in case["run_times_s"]]
    step = submit("a", runs={0: runs}, reschedule=reschedule, backoff_limit=1000)
    job = Story(step)["a"]

    failed = job.attempts[: case["total_attempts"]]
    delays = [round(seconds(b.started_at) - seconds(a.ended_at), 3) for a, b in pairwise(failed)]
    assert delays == case["observed_delays_s"]
    # The script's next attempt succeeds, if there is one.
    assert job.state == ("failed" if case["exhausted"] else "succeeded")
    assert job.failed == len(runs)
