"""Kafka and Redis in containers. KAFKA_IMAGE and REDIS_IMAGE name other images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from klamm.errors import KlammError
from klamm.local.cluster.folder import HOST
from klamm.local.cluster.servers import ONE_BROKER, free_ports, new_cluster_id
from klamm.testing.servers import Kind, Server, Servers, running

DEFAULT_IMAGES: dict[Kind, str] = {"kafka": "apache/kafka:4.1.2", "redis": "redis:8"}
KAFKA_ON_NETWORK, REDIS_ON_NETWORK = "kafka:19092", "redis://redis:6379"

_INNER_PORTS: dict[Kind, int] = {"kafka": 9092, "redis": 6379}


def image_of(kind: Kind) -> str:
    return os.environ.get(f"{kind.upper()}_IMAGE") or DEFAULT_IMAGES[kind]


def publish(container: DockerContainer, inner_port: int, port: int) -> None:
    """On loopback, where `with_bind_ports` would open it on every interface."""
    container.ports[f"{inner_port}/tcp"] = (HOST, port)  # type: ignore[assignment]


def check_running(container: DockerContainer) -> None:
    wrapped = container.get_wrapped_container()
    wrapped.reload()
    if wrapped.status == "exited":
        tail = wrapped.logs(tail=10).decode(errors="replace")
        raise KlammError(f"the container of {container.image} has exited:\n{tail}")


class _ContainerServer(Server):
    def __init__(self, kind: Kind, network: Network, port: int) -> None:
        """The port is fixed, since Docker would choose another at each start."""
        super().__init__(kind, port)
        self.container = DockerContainer(image_of(kind), network=network, network_aliases=[kind])
        publish(self.container, _INNER_PORTS[kind], port)

    def launch(self) -> None:
        self.container.get_wrapped_container().start()

    def check_alive(self) -> None:
        check_running(self.container)

    def kill(self) -> None:
        self.container.get_wrapped_container().stop(timeout=0)


@contextmanager
def container_servers(
    broker: Mapping[str, str] | None = None,
    ports: Sequence[int] = (),
    network: Network | None = None,
) -> Iterator[Servers]:
    kafka_port, redis_port = ports or free_ports([None, None])
    settings = ONE_BROKER | {
        "log.dirs": "/var/lib/kafka/data",
        "listeners": "HOST://:9092,INSIDE://:19092,CONTROLLER://127.0.0.1:19093",
        "advertised.listeners": f"HOST://{HOST}:{kafka_port},INSIDE://{KAFKA_ON_NETWORK}",
        "listener.security.protocol.map": "HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "INSIDE",
        "controller.quorum.voters": "1@127.0.0.1:19093",
        **(broker or {}),
    }
    with ExitStack() as stack:
        network = network or stack.enter_context(Network())
        kafka = _ContainerServer("kafka", network, kafka_port)
        kafka.container.with_env("CLUSTER_ID", new_cluster_id())
        for name, value in settings.items():
            kafka.container.with_env("KAFKA_" + name.upper().replace(".", "_"), value)
        redis = _ContainerServer("redis", network, redis_port)
        redis.container.with_command(["redis-server", "--save", "", "--protected-mode", "no"])
        for server in (kafka, redis):
            stack.enter_context(server.container)
        yield stack.enter_context(running(kafka, redis, network))
