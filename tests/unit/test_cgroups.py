"""cgroup v2, on plain files in its layout. tests/cli/test_limits.py uses the host's kernel."""

import os

import pytest

from klamm.executor.drivers.common.cgroups import ControlGroups
from klamm.executor.drivers.process.keeper.cgroups import AttemptCgroups
from klamm_schemas.private.leases import AttemptId


@pytest.fixture
def own(tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/system.slice/klamm.service\n")
    group = tmp_path / "sys/fs/cgroup/system.slice/klamm.service"
    group.mkdir(parents=True)
    (group / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
    (group / "cgroup.procs").write_text(f"{os.getpid()}\n")
    return group


def test_an_executor_moves_aside_and_gives_each_attempt_a_group(own, tmp_path):
    cgroups = ControlGroups.find("me", tmp_path)
    assert (own / "executor/cgroup.procs").read_text() == "0"
    assert (own / "cgroup.subtree_control").read_text() == "+cpu +memory"
    limits = (("cpu", 1500), ("memory", 2**30 * 1000))
    assert cgroups.groups_for(AttemptId("u", 3, 1), limits) == {
        str(own / "klamm-me-u-3-1"): {
            "cpu.max": "150000 100000",
            "memory.max": str(2**30),
            "memory.swap.max": "0",
        }
    }


def test_a_controller_that_is_not_delegated_is_missing(own, tmp_path):
    (own / "cgroup.controllers").write_text("memory pids\n")
    assert ControlGroups.find("me", tmp_path).missing == ["cpu"]
    assert ControlGroups.find("me", tmp_path / "nowhere").missing == ["cpu", "memory"]


def test_only_this_executors_leftovers_are_removed(own, tmp_path):
    for name in ("klamm-me-u-0-1", "klamm-other-u-0-1"):
        (own / name).mkdir()
    ControlGroups.find("me", tmp_path)
    assert [group.name for group in own.glob("klamm-*")] == ["klamm-other-u-0-1"]


@pytest.mark.parametrize("kills", [0, 1])
def test_a_kill_is_told_from_mere_pressure(own, kills):
    (own / "memory.events").write_text(f"low 0\nmax 40\noom 1\noom_kill {kills}\n")
    assert AttemptCgroups({str(own): {}}).ran_out_of_memory() == bool(kills)
