"""A real Kafka and a real Redis for the tests, as local processes."""

import subprocess
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from socket import create_connection

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from klamm.local.cluster.servers import kafka_command, redis_command
from klamm.local.cluster.toolchain import find_toolchain
from tests.support.ports import new_ports
from tests.support.waiting import wait_until

BROKER_SETTINGS = {
    "log.cleaner.backoff.ms": "200",
    # A killed broker cannot register again before this has passed.
    "broker.session.timeout.ms": "6000",
    "broker.heartbeat.interval.ms": "1000",
}


@dataclass
class Servers:
    kafka: str
    redis: str
    killed: Callable
    """Takes "kafka" or "redis", and keeps that server dead for the length of a block."""


def kafka_answers(address):
    with suppress(KafkaException):
        admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
        return admin.list_topics(timeout=0.5).brokers


def redis_answers(address):
    host, port = address.split(":")
    with suppress(OSError), create_connection((host, int(port)), timeout=1) as connection:
        connection.sendall(b"PING\r\n")
        return connection.recv(1)


ANSWERS = {"kafka": kafka_answers, "redis": redis_answers}


class LocalServer:
    def __init__(self, name, command, folder, port):
        self.name, self.command, self.folder = name, command, folder
        self.address = f"127.0.0.1:{port}"

    def start(self):
        log = self.folder / f"{self.name}.log"
        with log.open("ab") as file:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=file, stderr=file)

        def is_up():
            assert self.process.poll() is None, log.read_text()
            return ANSWERS[self.name](self.address)

        wait_until(is_up, self.name)

    def kill(self):
        self.process.kill()
        self.process.wait()


def killer(servers):
    @contextmanager
    def killed(name):
        servers[name].kill()
        try:
            yield
        finally:
            servers[name].start()

    return killed


@contextmanager
def local_servers(folder, ports=None, broker=None, format_options=(), redis_options=()):
    tools = find_toolchain(lambda what: nullcontext())
    *kafka_ports, redis_port = ports or new_ports(3)
    settings = BROKER_SETTINGS | (broker or {})
    kafka = kafka_command(tools, folder, kafka_ports, settings, format_options)
    redis = [*redis_command(tools, redis_port), *redis_options]
    servers = {
        "kafka": LocalServer("kafka", kafka, folder, kafka_ports[0]),
        "redis": LocalServer("redis", redis, folder, redis_port),
    }
    with ExitStack() as stack:
        for server in servers.values():
            stack.callback(server.kill)
            server.start()
        yield Servers(
            servers["kafka"].address, f"redis://{servers['redis'].address}", killer(servers)
        )
