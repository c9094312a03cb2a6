"""Starts a test cluster, in containers if a Docker engine answers and as processes if not."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

from klamm.client.blocking import Client
from klamm.errors import BadInputError
from klamm.local.cluster.folder import HOST, Folder
from klamm.local.cluster.servers import free_ports, kafka_command, redis_command
from klamm.local.cluster.stopping import stop_keepers
from klamm.local.cluster.toolchain import find_toolchain
from klamm.local.names import SERVICES
from klamm.testing.cluster import Cluster
from klamm.testing.servers import Process, ProcessServer, Servers, running
from klamm.testing.services import SETTINGS, new_token, wait_until_ready

_BESIDE_THE_EXECUTOR = [name for name in SERVICES if name != "executor"]
_OF_THE_NODE = ("KLAMM_NODE_RESOURCES", "KLAMM_NODE_LABELS")
_PYTHON = [sys.executable, "-P", "-m"]


def uses_containers() -> bool:
    chosen = os.environ.get("KLAMM_TEST_SERVERS")
    if chosen and chosen not in ("containers", "processes"):
        raise BadInputError(f"KLAMM_TEST_SERVERS: must be containers or processes, not {chosen!r}")
    if chosen or not find_spec("testcontainers"):
        return chosen == "containers"
    from klamm.executor.drivers.docker.engine import engine_answers

    return engine_answers()


def start_servers(
    folder: Path, broker: Mapping[str, str] | None = None, ports: Sequence[int] = ()
) -> AbstractContextManager[Servers]:
    """`broker` has further settings for Kafka. `ports` are three free ones."""
    ports = ports or free_ports([None] * 3)
    kafka_port, controller_port, redis_port = ports
    if uses_containers():
        from klamm.testing.container_servers import container_servers

        return container_servers(broker, (kafka_port, redis_port))
    tools = find_toolchain(lambda _: nullcontext())
    kafka = kafka_command(tools, folder, (kafka_port, controller_port), broker)
    return running(
        ProcessServer("kafka", kafka, folder, kafka_port),
        ProcessServer("redis", redis_command(tools, redis_port), folder, redis_port),
    )


@contextmanager
def start_cluster(servers: Servers, folder: Path) -> Iterator[Cluster]:
    """The executor is a process in either case, so that jobs see the test's files and programs."""
    environment = _environment(servers, folder)
    processes: list[Process] = []
    with ExitStack() as stack:

        def start(name: str, command: list[str]) -> None:
            processes.append(Process([*_PYTHON, *command], folder / f"{name}.log", environment))
            stack.callback(processes[-1].kill)

        def check_alive() -> None:
            for process in processes:
                process.check_alive()

        if servers.network:
            from klamm.testing.container import KlammContainer

            container = KlammContainer(servers=servers, services=_BESIDE_THE_EXECUTOR)
            gateway, token = stack.enter_context(container).gateway, container.token
        else:
            address, token = f"{HOST}:{free_ports([None])[0]}", new_token()
            gateway = f"http://{address}"
            environment |= {"KLAMM_GATEWAY_ADDRESS": address, "KLAMM_TOKEN": token}
            for name in _BESIDE_THE_EXECUTOR:
                start(name, ["klamm", "serve", name])
        cluster = Cluster(servers, Client(gateway, token), token, folder)
        stack.callback(lambda: cluster.client.close())
        stack.callback(stop_keepers, Folder(folder))
        start("executor", ["klamm.testing.executor", str(cluster.scripts_file)])
        wait_until_ready(cluster.client, check_alive, with_node=True)
        yield cluster


def _environment(servers: Servers, folder: Path) -> dict[str, str]:
    """The other settings that the caller has are those of a real cluster."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KLAMM_") or name in _OF_THE_NODE
    }
    own = {
        "KLAMM_KAFKA": servers.kafka,
        "KLAMM_REDIS": servers.redis,
        "KLAMM_EXECUTOR_DIR": str(Folder(folder).executors),
    }
    return SETTINGS | inherited | own
