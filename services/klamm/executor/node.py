"""What this machine has to offer."""

import os
import platform
import shutil
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from klamm.executor.labels import standard_labels
from klamm.runtime.errors import KlammError
from klamm.runtime.settings import Settings
from klamm_schemas.private.leases import Node
from klamm_schemas.quantities import to_amounts
from klamm_schemas.values import Labels, Name, Resources


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [item.strip().partition("=") for item in value.split(",") if item.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(f"{value!r} is not a list of pairs; write name=value,name=value")
    return {name.strip(): text.strip() for name, _, text in pairs}


class NodeSettings(Settings):
    pool: Name = "default"
    node_name: Name = Field(default_factory=socket.gethostname)
    node_resources: Annotated[Resources, NoDecode, BeforeValidator(_pairs)] = Field(
        default_factory=dict
    )
    node_labels: Annotated[Labels, NoDecode, BeforeValidator(_pairs)] = Field(default_factory=dict)
    executor_dir: Path | None = None


def local_node(settings: NodeSettings) -> Node:
    if platform.system() != "Linux":
        raise KlammError("running jobs needs Linux; use the Compose file, or `klamm simulate`")
    resources = to_amounts(settings.node_resources, detect_resources())
    labels = standard_labels(settings.node_name, platform.machine()) | settings.node_labels
    return Node(settings.node_name, resources, labels, ("watchdogs",))


def detect_resources(root: Path = Path("/")) -> dict[str, int]:
    """In thousandths. Within a container or a systemd slice, its limits count."""
    cpu = 1000 * len(psutil.Process().cpu_affinity())
    memory = psutil.virtual_memory().total
    for group in _control_groups(root):
        # An unlimited value reads "max", which is not a number.
        with suppress(OSError, ValueError):
            quota, period = (group / "cpu.max").read_text().split()
            cpu = min(cpu, 1000 * int(quota) // int(period))
        with suppress(OSError, ValueError):
            memory = min(memory, int((group / "memory.max").read_text()))
    gpus = len(list((root / "dev").glob("nvidia[0-9]*")))
    disk = shutil.disk_usage(root).total
    return {
        "cpu": cpu,
        "memory": 1000 * (memory - memory % 2**20),
        "ephemeral-storage": 1000 * (disk - disk % 2**30),
        "gpu": 1000 * gpus,
    }


def _control_groups(root: Path) -> Iterator[Path]:
    """This process's group, in cgroup v2, and those above it."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::"):
                own = Path(os.path.normpath(line.removeprefix("0::").lstrip("/") or "."))
                yield from (root / "sys/fs/cgroup" / path for path in (own, *own.parents))
