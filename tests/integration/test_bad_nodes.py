"""Real executors, of which one lacks a program."""

import os

import pytest

from klamm.local.names import SERVICES
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_a_node_that_lacks_a_program_ruins_no_job_and_is_shown_until_released(deployment, tmp_path):
    deployment.start(*(name for name in SERVICES if name != "executor"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/simulate").symlink_to("/bin/sleep")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
        good = deployment.spawn("executor", node_name="good", node_resources="cpu=2")
    bad = deployment.spawn("executor", node_name="bad")
    good.wait_until_ready()
    bad.wait_until_ready()

    job = {"command": ["simulate", "0.2"], "backoff_limit": 3, "reschedule": {"delay": "10ms"}}
    deployment.outsider.submit(*(job | {"id": f"job-{number}"} for number in range(40)))
    finished = deployment.outsider.expect("finished", 40)
    assert {event["state"] for event in finished} == {"succeeded"}

    def bad_node():
        return deployment.http.get("/v1/nodes").json()["nodes"][0]

    wait_until(lambda: bad_node()["quarantined_until"], "the view to show the quarantine")
    cause = "simulate does not start there but does on other nodes: cannot start simulate"
    assert bad_node()["quarantine_cause"].startswith(cause)
    assert cause in deployment.klamm("node", "list").stdout
    assert f"has quarantined bad, because {cause}" in deployment.klamm("doctor").stdout
    assert deployment["scheduler"].metric("klamm_quarantined_nodes") == 1

    deployment.klamm("node", "uncordon", "bad")
    assert (bad_node()["state"], bad_node()["quarantine_cause"]) == ("ready", None)
    wait_until(lambda: not deployment["scheduler"].metric("klamm_quarantined_nodes"), "the metric")
