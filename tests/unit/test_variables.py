"""The variables that Klamm gives an attempt."""

from dataclasses import replace

from klamm.executor.drivers.common.environment import variables
from klamm_schemas.private.leases import AttemptId, Gang, Present
from tests.support.drivers import task_of


def for_torchrun(task):
    return {name: value for name, value in variables(task).items() if name.startswith("PET_")}


def member(gpus=(), **job):
    task = task_of(command="torchrun train.py", gang=True, completions=4, **job)
    present = Present(AttemptId("uid", 2, 1), "node", (), gpus)
    return replace(task, present=present, gang=Gang(4, "leader.example", 20_001))


def test_a_member_of_a_gang_gets_what_torchrun_reads():
    assert for_torchrun(member(gpus=(4, 5, 6))) == {
        "PET_NNODES": "4",
        "PET_NODE_RANK": "2",
        "PET_NPROC_PER_NODE": "3",
        "PET_MASTER_ADDR": "leader.example",
        "PET_MASTER_PORT": "20001",
    }


def test_a_member_without_gpus_has_one_process_unless_the_job_says_otherwise():
    assert for_torchrun(member())["PET_NPROC_PER_NODE"] == "1"
    assert for_torchrun(member(env={"PET_NPROC_PER_NODE": 8}))["PET_NPROC_PER_NODE"] == "8"


def test_a_job_that_is_no_gang_gets_none_of_that():
    assert for_torchrun(task_of(command="torchrun train.py", completions=4)) == {}
