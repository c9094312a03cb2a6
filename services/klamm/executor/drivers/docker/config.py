"""The container of an attempt, as the engine's API describes one."""

from typing import Any

from klamm.executor.driver import Task
from klamm.executor.drivers.common.cgroups import LEAST_MEMORY
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.common.environment import arguments, variables
from klamm.executor.drivers.common.metadata import INFO_KEY, OWNER_LABEL, AttemptInfo
from klamm.executor.drivers.common.shell import PATIENT_SHELL
from klamm.executor.drivers.docker.engine import Machine
from klamm.executor.drivers.docker.outbox import OUTBOX
from klamm_schemas.codec import encode

_LEAST_CPU_MILLI = 10
_LOG_FILES = {"max-size": "50m", "max-file": "2"}


def container_config(
    task: Task, context: RunContext, owner: str, network: str | None, machine: Machine
) -> dict[str, Any]:
    launch, values, user = task.launch, variables(task, outbox=OUTBOX), context.user
    # Under NVIDIA's runtime an image may ask for all devices.
    hidden = {"NVIDIA_VISIBLE_DEVICES": "void"} if context.gpus and not task.present.gpus else {}
    words = arguments(launch, values)
    if isinstance(launch.command, str):
        # Docker's init then signals the shell's command too.
        values["TINI_KILL_PROCESS_GROUP"] = "1"
        words[-1] = PATIENT_SHELL + launch.command
    return {
        "Image": launch.image,
        # A command replaces the image's entry point and its arguments, as in Kubernetes.
        "Entrypoint": words if launch.command else None,
        "Cmd": None if launch.command else words or None,
        "Env": [f"{name}={value}" for name, value in {**values, **task.secrets, **hidden}.items()],
        "WorkingDir": launch.working_dir or "",
        "User": f"{user.uid}:{user.gid}" if user else "",
        "Labels": {OWNER_LABEL: owner, INFO_KEY: encode(AttemptInfo.of(task)).decode()},
        "HostConfig": {
            # As process 1, a program without a handler would never get SIGTERM.
            "Init": True,
            # Docker's 64 MB are too few for PyTorch's loaders. What is used counts as memory.
            "ShmSize": machine.memory_bytes // 2,
            "SecurityOpt": ["no-new-privileges"],
            # Not every log driver can be read back.
            "LogConfig": {"Type": "json-file", "Config": _LOG_FILES},
            # Members of a gang meet at the address of a node.
            "NetworkMode": "host" if task.gang else network or "default",
            **_resources(task, context, machine.cpus),
        },
    }


def _resources(task: Task, context: RunContext, cpus: int) -> dict[str, Any]:
    limits = dict(task.launch.limits_milli)
    resources: dict[str, Any] = {}
    # The engine refuses more than the machine has.
    if 0 < limits.get("cpu", 0) < 1000 * cpus:
        resources["NanoCpus"] = max(_LEAST_CPU_MILLI, limits["cpu"]) * 10**6
    if "memory" in limits:
        resources["Memory"] = resources["MemorySwap"] = max(LEAST_MEMORY, limits["memory"] // 1000)
    if devices := [context.gpus[device] for device in task.present.gpus]:
        resources["DeviceRequests"] = [{"DeviceIDs": devices, "Capabilities": [["gpu"]]}]
    return resources
