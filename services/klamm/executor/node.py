"""Describes this machine as a node: its resources, labels, taints and GPUs."""

import math
import os
import platform
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import psutil
from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from klamm.errors import BadInputError, KlammError
from klamm.executor.drivers.common.cgroups import own_groups
from klamm.executor.drivers.common.environment import VISIBLE_GPUS
from klamm.executor.labels import standard_labels
from klamm.service.settings import Settings
from klamm_schemas.limits import MAX_GPUS
from klamm_schemas.private.leases import NodeSpec
from klamm_schemas.private.spec import PROTOCOL
from klamm_schemas.quantities import to_amounts
from klamm_schemas.taints import TaintList, to_taints
from klamm_schemas.values import Labels, Name, Resources, Text, as_pairs


class NodeSettings(Settings):
    """An executor's node, also under `klamm run`."""

    pool: Name = "default"
    """The pool that the executor offers its nodes to."""
    node_name: Name = Field(default_factory=socket.gethostname)
    """The executor's name, which must be unique in its pool. On Kubernetes it marks the executor's
    pods, so it must stay the same. Default: the machine's name."""
    node_resources: Annotated[Resources, NoDecode, BeforeValidator(as_pairs)] = Field(
        default_factory=dict
    )
    """What the node offers, such as `cpu=8,gpu=2`. The rest is detected, from cgroup v2 limits and
    the NVIDIA devices, within `CUDA_VISIBLE_DEVICES` if that is set. Default: detected."""
    node_labels: Annotated[Labels, NoDecode, BeforeValidator(as_pairs)] = Field(
        default_factory=dict
    )
    """The node's labels beside the standard ones, such as `zone=a,rack=3`."""
    node_taints: Annotated[TaintList, NoDecode] = Field(default_factory=list)
    """The node's taints, such as `gpu=true:NoSchedule,old`."""
    node_address: Text = Field(default_factory=socket.gethostname)
    """The address by which the members of a gang reach this node. Default: the machine's name, and
    loopback under `klamm up`."""
    executor_dir: Path | None = None
    """Holds the scratch folders, and what a restart needs. Default:
    `~/.local/state/klamm/executors`."""


def local_node(settings: NodeSettings) -> NodeSpec:
    """Returns the node without features. Those depend on the drivers, so the caller adds them."""
    if platform.system() != "Linux":
        raise KlammError("running jobs needs Linux; use the Compose file, or `klamm simulate`")
    detected = detect_resources()
    if (visible := _visible_gpus()) is not None and detected["gpu"]:
        detected["gpu"] = 1000 * len(visible)
    resources = to_amounts(settings.node_resources, detected)
    labels = standard_labels(settings.node_name, platform.machine()) | settings.node_labels
    taints = to_taints(settings.node_taints)
    return NodeSpec(
        settings.node_name, resources, labels, (), taints, settings.node_address, PROTOCOL
    )


def gpu_names(node: NodeSpec) -> list[str]:
    """Names the node's GPUs: those in CUDA_VISIBLE_DEVICES if that lists enough of them."""
    count = math.ceil(dict(node.resources_milli).get("gpu", 0) / 1000)
    if count > MAX_GPUS:
        raise BadInputError(f"KLAMM_NODE_RESOURCES: a node can have at most {MAX_GPUS} GPUs")
    visible = _visible_gpus() or []
    names = visible[:count] if len(visible) >= count else [str(n) for n in range(count)]
    uuids = _gpu_uuids() if count else {}
    # CUDA takes no list that mixes the two kinds of name.
    return [uuids[name] for name in names] if uuids.keys() >= set(names) else names


def _gpu_uuids() -> dict[str, str]:
    """By the driver's numbers. CUDA and Docker may each number the devices in another order."""
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    try:
        table = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return {}
    return dict(re.findall(r"^(\d+), *(GPU-\S+)", table, re.MULTILINE))


def _visible_gpus() -> list[str] | None:
    if (names := os.environ.get(VISIBLE_GPUS)) is None:
        return None
    # As CUDA reads it: up to the first entry that is not a device, such as -1.
    entries = (name.strip() for name in names.split(","))
    return list(
        takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), entries)
    )


def detect_resources(root: Path = Path("/")) -> dict[str, int]:
    """Returns amounts in thousandths. The limits of a container or a systemd slice apply."""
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
    """Yields this process's group in cgroup v2, and then the groups above it."""
    top = root / "sys/fs/cgroup"
    for controllers, own in own_groups(root):
        if not controllers:
            yield from (group for group in (own, *own.parents) if group.is_relative_to(top))
