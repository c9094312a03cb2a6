"""The same servers in containers, with the settings of the Compose file."""

from contextlib import ExitStack, contextmanager

from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from tests.support.engine import COMPOSE, image, interpolated
from tests.support.ports import new_ports
from tests.support.servers import ANSWERS, BROKER_SETTINGS, Servers, killer
from tests.support.waiting import wait_until


class ContainerServer:
    def __init__(self, name, network, inner_port):
        # A fixed port, since Docker would choose another at each start.
        (self.port,) = new_ports(1)
        self.name, self.address = name, f"127.0.0.1:{self.port}"
        self.container = (
            DockerContainer(image(name)).with_network(network).with_network_aliases(name)
        )
        # `with_bind_ports` would publish it on every interface.
        self.container.ports[f"{inner_port}/tcp"] = ("127.0.0.1", self.port)

    def wait(self):
        def is_up():
            wrapped = self.container.get_wrapped_container()
            wrapped.reload()
            assert wrapped.status != "exited", wrapped.logs().decode()
            return ANSWERS[self.name](self.address)

        wait_until(is_up, self.name)

    def start(self):
        self.container.get_wrapped_container().start()
        self.wait()

    def kill(self):
        self.container.get_wrapped_container().kill()
        self.container.get_wrapped_container().wait()


@contextmanager
def container_servers(network=None):
    with ExitStack() as stack:
        network = network or stack.enter_context(Network())
        kafka, redis = (
            ContainerServer("kafka", network, 9092),
            ContainerServer("redis", network, 6379),
        )
        for name, value in COMPOSE["services"]["kafka"]["environment"].items():
            kafka.container.with_env(name, interpolated(value, KAFKA_PORT=str(kafka.port)))
        for name, value in BROKER_SETTINGS.items():
            kafka.container.with_env("KAFKA_" + name.upper().replace(".", "_"), value)
        redis.container.with_command(COMPOSE["services"]["redis"]["command"])
        for server in (kafka, redis):
            stack.enter_context(server.container)
            server.wait()
        killed = killer({"kafka": kafka, "redis": redis})
        yield Servers(kafka.address, f"redis://{redis.address}", killed)
