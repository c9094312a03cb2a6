"""A real Kafka and a real Redis as local processes, with the settings of these tests."""

from contextlib import nullcontext

from klamm.local.cluster.servers import kafka_command, redis_command
from klamm.local.cluster.toolchain import find_toolchain
from klamm.testing.servers import ProcessServer, running
from tests.support.ports import new_ports

BROKER_SETTINGS = {
    "log.cleaner.backoff.ms": "200",
    # A killed broker cannot register again before this has passed.
    "broker.session.timeout.ms": "6000",
    "broker.heartbeat.interval.ms": "1000",
}


def local_servers(folder, ports=None, broker=None, format_options=(), redis_options=()):
    tools = find_toolchain(lambda what: nullcontext())
    *kafka_ports, redis_port = ports or new_ports(3)
    settings = BROKER_SETTINGS | (broker or {})
    kafka = kafka_command(tools, folder, kafka_ports, settings, format_options)
    redis = [*redis_command(tools, redis_port), *redis_options]
    return running(
        ProcessServer("kafka", kafka, folder, kafka_ports[0]),
        ProcessServer("redis", redis, folder, redis_port),
    )
