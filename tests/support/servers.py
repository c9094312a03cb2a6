"""A real Kafka and a real Redis for the integration tests."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass

from klamm.local.cluster.servers import free_ports, kafka_command, redis_command
from klamm.local.cluster.toolchain import find_toolchain
from tests.support.waiting import wait_until

BROKER_SETTINGS = {"log.cleaner.backoff.ms": "200"}


@dataclass
class Servers:
    kafka: str
    redis: str


def toolchain():
    return find_toolchain(lambda what: nullcontext())


def answers(address):
    host, port = address.split(":")
    with suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
        return True
    return False


@contextmanager
def server_process(command, folder, address):
    folder.mkdir(exist_ok=True)
    with (folder / "server.log").open("ab") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(lambda: answers(address) or process.poll() is not None, f"a server at {address}")
        assert process.poll() is None, (folder / "server.log").read_text()
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def local_servers(folder):
    tools = toolchain()
    *kafka_ports, redis_port = free_ports([None] * 3)
    kafka, redis = f"127.0.0.1:{kafka_ports[0]}", f"127.0.0.1:{redis_port}"
    command = kafka_command(tools, folder / "kafka", kafka_ports, BROKER_SETTINGS)
    with ExitStack() as stack:
        stack.enter_context(server_process(command, folder / "kafka", kafka))
        stack.enter_context(server_process(redis_command(tools, redis_port), folder, redis))
        yield Servers(kafka, f"redis://{redis}")
