"""The variables and the arguments that an attempt is started with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from klamm.executor.driver import Task
from klamm_schemas.expansion import expand, expand_env
from klamm_schemas.matrix import combination
from klamm_schemas.private.spec import Launch

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"

_INHERITABLE = ("PATH", "LANG", "LC_ALL", "TZ", "USER", "LOGNAME")


class OutboxPaths(NamedTuple):
    """Where an attempt writes for Klamm, as the attempt sees it."""

    result: str
    progress: str


def inheritable_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that a job may inherit. A service's others may hold credentials."""
    return {name: environment[name] for name in _INHERITABLE if name in environment}


def variables(
    task: Task, gpus: Sequence[str] = (), outbox: OutboxPaths | None = None
) -> dict[str, str]:
    """Returns an attempt's variables.

    `gpus` names the node's devices. Leave it out for a container, which sees only its own.
    """
    uid, index, number = task.present.attempt
    own = {
        "KLAMM_JOB_ID": task.job_id,
        "KLAMM_UID": uid,
        "KLAMM_INDEX": str(index),
        "KLAMM_ATTEMPT": str(number),
        "KLAMM_NODE": task.present.node,
    }
    if outbox:
        own["KLAMM_RESULT_FILE"], own["KLAMM_PROGRESS_FILE"] = outbox
    if gang := task.gang:
        own["KLAMM_GANG_SIZE"] = str(gang.size)
        own["KLAMM_LEADER_ADDR"] = gang.leader_address
        own["KLAMM_LEADER_PORT"] = str(gang.leader_port)
    if task.present.gpus and gpus:
        own[VISIBLE_GPUS] = ",".join(gpus[device] for device in task.present.gpus)
    env = task.launch.env
    if task.launch.templated:
        env = expand_env(env, own)
    return {
        "JOB_COMPLETION_INDEX": str(index),
        # Or a job that asked for none would see them all.
        **({VISIBLE_GPUS: ""} if gpus else {}),
        **_for_torchrun(task),
        **env,
        **combination(task.launch.matrix, index),
        **(task.row or {}),
        **own,
    }


def _for_torchrun(task: Task) -> dict[str, str]:
    """It reads each of its flags' defaults from a variable. The job's own values win over these."""
    if not (gang := task.gang):
        return {}
    return {
        "PET_NNODES": str(gang.size),
        "PET_NODE_RANK": str(task.present.attempt.index),
        "PET_NPROC_PER_NODE": str(len(task.present.gpus) or 1),
        "PET_MASTER_ADDR": gang.leader_address,
        "PET_MASTER_PORT": str(gang.leader_port),
    }


def arguments(launch: Launch, values: Mapping[str, str]) -> list[str]:
    """Returns the command, or the arguments for the image's entry point if there is none.

    A string goes to the shell untouched, so that no value is ever read as shell code.
    """
    if isinstance(launch.command, str):
        return ["sh", "-c", launch.command]
    return expand(launch.command or launch.args, values, templated=launch.templated)
