"""The supervisor's child processes, with the command and the environment of each."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from klamm.errors import BadInputError
from klamm.executor.node import NodeSettings
from klamm.identity import identity
from klamm.local.cluster.folder import ClusterState, Folder, ProcessRecord
from klamm.local.cluster.servers import free_ports, kafka_command, redis_command
from klamm.local.cluster.toolchain import Toolchain
from klamm.local.names import SERVICES, check_service

_MOST_INSTANCES = 64
_LONGEST_LOG_BYTES = 64 * 1024 * 1024
_SETTINGS_OF_OTHER_CLUSTERS = ("KLAMM_KAFKA_", "KLAMM_TOKEN")


@dataclass
class Child:
    name: str
    instance: int
    command: list[str]
    directory: Path
    log: Path
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    health: str | None = None
    process: "subprocess.Popen[bytes] | None" = None
    started_at: float = 0
    restarts: int = 0
    quick_exits: int = 0

    def start(self) -> ProcessRecord:
        self.trim_log()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C must reach only the supervisor, which stops them in the right order.
                start_new_session=True,
            )
        self.started_at, pid = time.monotonic(), self.process.pid
        return ProcessRecord(
            self.name, pid, identity(pid), self.instance, self.restarts, self.health
        )

    def trim_log(self) -> None:
        if self.log.exists() and self.log.stat().st_size > _LONGEST_LOG_BYTES:
            self.log.with_suffix(".old").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)


def read_scale(settings: list[str]) -> dict[str, int]:
    scale = dict.fromkeys(SERVICES, 1)
    for setting in settings:
        name, _, count = setting.partition("=")
        check_service(name)
        least = 1 if name == "gateway" else 0
        if not count.isdecimal() or not least <= int(count) <= _MOST_INSTANCES:
            raise BadInputError(
                f"--scale {setting}: write {name}=N, with N from {least} to {_MOST_INSTANCES}"
            )
        scale[name] = int(count)
    return scale


def plan_children(
    folder: Folder, tools: Toolchain, scale: Mapping[str, int], state: ClusterState
) -> list[Child]:
    """Lists the processes to start. It also chooses their ports and records them in `state`."""
    instances = [(name, number) for name, count in scale.items() for number in range(count)]
    listeners = ["kafka", "kafka-controller", "redis"]
    listeners += [f"gateway-{number}" for number in range(scale["gateway"])]
    listeners += [f"{name}-{number}-health" for name, number in instances]
    ports = free_ports([state.ports.get(name) for name in listeners])
    state.ports = dict(zip(listeners, ports, strict=True))

    home = folder.path / "kafka"
    kafka = kafka_command(tools, home, (state.ports["kafka"], state.ports["kafka-controller"]))
    redis = redis_command(tools, state.ports["redis"])
    return [
        Child("kafka", 0, kafka, home, folder.logs / "kafka.log"),
        Child("redis", 0, redis, folder.logs, folder.logs / "redis.log"),
        *(_service(folder, state, name, number) for name, number in instances),
    ]


def _service(folder: Folder, state: ClusterState, name: str, number: int) -> Child:
    instance, health = f"{name}-{number}", state.address(f"{name}-{number}-health")
    environment = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(_SETTINGS_OF_OTHER_CLUSTERS)
    } | {
        "KLAMM_KAFKA": state.address("kafka"),
        "KLAMM_REDIS": f"redis://{state.address('redis')}",
        "KLAMM_INSTANCE": instance,
        "KLAMM_HEALTH_ADDRESS": health,
    }
    if name == "gateway":
        environment["KLAMM_GATEWAY_ADDRESS"] = state.address(instance)
        environment["KLAMM_TOKEN_FILE"] = str(folder.token_file)
        environment.setdefault("KLAMM_KEYRING_FILE", str(folder.keyring_file))
    if name == "executor":
        node = NodeSettings.load().node_name
        environment["KLAMM_NODE_NAME"] = f"{node}-{number}" if number else node
        environment.setdefault("KLAMM_NODE_ADDRESS", "127.0.0.1")
        environment["KLAMM_EXECUTOR_DIR"] = str(folder.executors)
    command = [sys.executable, "-P", "-m", "klamm", "serve", name]
    log = folder.logs / f"{instance}.log"
    return Child(name, number, command, folder.path, log, environment, f"http://{health}")
