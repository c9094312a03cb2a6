"""Limits on real processes, by the host's kernel."""

import sys

import pytest

from klamm.executor.drivers.common.cgroups import ControlGroups
from tests.support.command import klamm, klamm_json

CGROUPS = ControlGroups.find("tests")
GREEDY = [sys.executable, "-S", "-c", "b'x' * 200 * 2**20"]
BUSY = """
import time
began = time.monotonic()
while time.process_time() < 0.3:
    pass
print(0.3 / (time.monotonic() - began))
"""

needs_cgroups = pytest.mark.skipif(bool(CGROUPS.missing), reason="this host allows no limits")


@needs_cgroups
def test_a_kill_for_memory_is_told_from_any_other_and_no_group_is_left(file):
    def groups():
        return {group for base in CGROUPS.bases.values() for group in base.glob("klamm-*")}

    small = {"cpu": 0, "memory": "64Mi"}
    jobs = file(
        {"id": "greedy", "command": GREEDY, "resources": small},
        {"id": "killed", "command": "kill -9 $$", "resources": small},
        {"id": "roomy", "command": GREEDY, "resources": small, "limits": {"memory": "1Gi"}},
        {"id": "free", "command": GREEDY, "resources": small, "limits": {}},
    )
    statuses = klamm_json("run", jobs, expect=1)["jobs"]
    ends = {status["id"]: status["attempts"][0] for status in statuses}
    assert {name: end["exit_code"] for name, end in ends.items()} == {
        "greedy": 137,
        "killed": 137,
        "roomy": 0,
        "free": 0,
    }
    assert [name for name, end in ends.items() if "memory" in (end["message"] or "")] == ["greedy"]
    assert not [group for group in groups() for status in statuses if status["uid"] in group.name]


@needs_cgroups
def test_a_process_gets_no_more_cpu_than_its_limit(file):
    jobs = file({"command": [sys.executable, "-S", "-c", BUSY], "resources": {"cpu": "100m"}})
    # A busy machine can only lower the share.
    assert float(klamm("run", jobs).stdout) < 0.2


def test_limits_can_be_turned_off(file):
    jobs = file({"command": GREEDY, "resources": {"memory": "64Mi"}})
    (status,) = klamm_json("run", jobs, env={"KLAMM_ENFORCE_LIMITS": "false"})["jobs"]
    assert status["state"] == "succeeded"


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"gpu": 1}, "limits.gpu: only cpu"), ({"cpu": 1}, "is less than resources.cpu")],
)
def test_a_limit_that_makes_no_sense_is_refused(file, limits, cause):
    jobs = file({"command": "true", "resources": {"cpu": 2}, "limits": limits})
    assert cause in klamm("validate", jobs, expect=2).stderr
