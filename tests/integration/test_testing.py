"""The fixture `klamm_cluster`."""

import math
import subprocess
import sys
from contextlib import closing

import pytest

from klamm import Client
from klamm.testing import Outcome
from tests.support.outsider import Outsider


@pytest.mark.parametrize("turn", range(2))
def test_a_test_finds_nothing_that_the_one_before_has_left(klamm_cluster, turn):
    client = klamm_cluster.client
    assert (client.count_jobs(), client.schedules(), list(client.dead_letters())) == (0, [], [])
    (queue,) = client.definitions()
    assert (queue["name"], queue["stop_policy"]) == ("default", "none")
    assert (client.definitions("flavors"), client.nodes()[0].state) == ([], "ready")
    with closing(Outsider(klamm_cluster.kafka)) as outsider:
        assert outsider.read("events") == []
        with Client() as by_variables:
            assert by_variables.wait(by_variables.submit(id="same", command="true")).succeeded

        flavors = [{"name": "f", "quota": {"cpu": {"nominal": 1}}}]
        klamm_cluster.script("*", Outcome(seconds=math.inf))
        client.apply_schedule(name="s", cron="* * * * * *", job={"command": "true"})
        outsider.send(
            {"type": "apply_flavor", "flavor": {"name": "f"}},
            {"type": "apply_queue", "queue": {"name": "q", "flavors": flavors}},
            {"type": "apply_queue", "queue": {"name": "default", "stop_policy": "hold"}},
        )
        outsider.submit({"id": "endless", "queue": "q", "command": "true"}, {"id": "bad"})
        outsider.expect("attempt_started", job_id="endless")
        outsider.send({"type": "cordon", "node": "test"})
        # More than the deduper passes on at once.
        outsider.submit(*({"id": f"unseen-{n}", "command": "true"} for n in range(700)))
    client.close()


def test_a_script_stands_in_for_the_job_and_the_jobs_rules_still_apply(klamm_cluster, tmp_path):
    client, mark = klamm_cluster.client, tmp_path / "ran"
    klamm_cluster.script("a*", Outcome(output="it's $HOME\n", result="0.5"))
    klamm_cluster.script("a*", Outcome(exit_code=3), Outcome(seconds=math.inf), index=1)
    fields = {"command": ["touch", mark], "resources": {"gpu": 1}, "secrets": ["KEY"]}
    fields |= {"completions": 2, "timeout": 1, "reschedule": {"delay": 0, "attempts": 1}}
    status = client.wait(client.submit(id="a", image="none", **fields))
    assert [attempt.exit_code for attempt in status.attempts] == [0, 3, 143]
    assert (client.logs("a"), client.results("a").results[0].result) == ("it's $HOME\n", "0.5")
    assert not mark.exists()
    client.wait(client.submit(id="b", image="none"))
    assert "script it" in client.logs("b")
    client.wait(client.submit(id="c", command=["touch", mark]))
    assert mark.exists()


def test_the_plugin_loads_nothing_more_until_it_is_used():
    code = "import pytest, sys; known = {*sys.modules}; import klamm.testing.plugin"
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(*sorted(sys.modules.keys() - known))"], text=True
    )
    assert printed.split() == ["klamm", "klamm.errors", "klamm.testing", "klamm.testing.plugin"]
