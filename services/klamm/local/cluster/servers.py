"""How to start a Kafka broker and a Redis on loopback."""

import base64
import math
import os
import random
import socket
import subprocess
import uuid
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from klamm.errors import KlammError
from klamm.local.cluster.folder import HOST
from klamm.local.cluster.toolchain import Toolchain

_PORTS = range(20_000, 32_000)
"""These lie below the ephemeral ports, which an outgoing connection could take in a restart."""
_CORES = os.cpu_count() or 1
_JAVA_OPTIONS = [
    "-Xmx1g",
    "-XX:+ExitOnOutOfMemoryError",
    # On a few cores, parallel collection and the optimising compiler cost more than they save.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
]
ONE_BROKER = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    # More threads than cores only wake each other.
    "num.io.threads": str(min(8, _CORES)),
    "num.network.threads": str(min(3, math.ceil(_CORES / 2))),
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(32 * 1024 * 1024),
}


def kafka_command(
    tools: Toolchain,
    home: Path,
    ports: tuple[int, int],
    overrides: Mapping[str, str] | None = None,
    format_options: tuple[str, ...] = (),
    cluster_id: str | None = None,
) -> list[str]:
    """Prepare a broker's folder, and return the command to run in it."""
    port, controller_port = ports
    properties = ONE_BROKER | {
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "controller.quorum.voters": f"1@{HOST}:{controller_port}",
        **(overrides or {}),
    }
    home.mkdir(parents=True, exist_ok=True)
    (home / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
    java = [str(tools.java), *_JAVA_OPTIONS, "-cp", f"{tools.kafka_jars}/*"]
    if not (home / "data" / "meta.properties").exists():
        cluster_id = cluster_id or new_cluster_id()
        options = [f"--cluster-id={cluster_id}", "--config=server.properties", *format_options]
        done = subprocess.run(
            [*java, "kafka.tools.StorageTool", "format", *options],
            cwd=home,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise KlammError(f"Kafka could not format {home}: {(done.stdout + done.stderr)[-600:]}")
    return [*java, "kafka.Kafka", "server.properties"]


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def redis_command(tools: Toolchain, port: int) -> list[str]:
    """It saves nothing, since the projector rebuilds the view from Kafka."""
    return [str(tools.redis), "--bind", HOST, "--port", str(port), "--save", ""]


def free_ports(preferred: list[int | None]) -> list[int]:
    """Returns each preferred port if it is free, and another port in its place if not."""
    ports: list[int] = []
    for wanted in preferred:
        others = (port for port in random.sample(_PORTS, 100) if port not in preferred)
        candidates = chain([wanted] if wanted else [], others)
        port = next((p for p in candidates if p not in ports and is_free(p)), None)
        if port is None:
            raise KlammError(f"found no free port on {HOST}")
        ports.append(port)
    return ports


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
