"""The headline figures on brokers that keep what they have acknowledged."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.cluster import INSTANT, Cluster, scratch
from benchmarks.timing import SLOTS, start_latency_ms
from benchmarks.versions import WORKING_TREE
from klamm.local.cluster.toolchain import find_toolchain
from tests.chaos.servers import Servers as ReplicatedServers
from tests.support.deployment import Deployment
from tests.support.servers import local_servers

_RUNS = 3
_STARTS = 50
_WORKS = {
    "10,000 instant jobs, a second": (10_000, 1, INSTANT),
    "10,000 instant indexes, a second": (1, 10_000, INSTANT),
    "3,000 real jobs, a second": (3000, 1, "default"),
    "3,000 real indexes, a second": (1, 3000, "default"),
}
_USUAL_CLEANING = {"log.cleaner.backoff.ms": "15000"}
"""Kafka's default. The tests' brokers compact all the time."""


def brokers() -> dict[str, Any]:
    """Rates and the time to start on one broker, on one that syncs each write, and on three."""
    setups = {
        "one broker": partial(local_servers, broker=_USUAL_CLEANING),
        "one broker that syncs": partial(
            local_servers, broker=_USUAL_CLEANING | {"log.flush.interval.messages": "1"}
        ),
        "three brokers, two in sync": _three_brokers,
    }
    results = {}
    for name, start_servers in setups.items():
        with scratch() as folder, start_servers(folder) as servers, _klamm(servers, folder) as own:
            own.warm_up()
            starts = start_latency_ms(own.producer.submit, folder, _STARTS)
            results[name] = {"submit to start, ms": starts} | {
                work: statistics.median(
                    own.producer.rate(jobs, indexes, queue=queue) for _ in range(_RUNS)
                )
                for work, (jobs, indexes, queue) in _WORKS.items()
            }
    return results


@contextmanager
def _three_brokers(folder: Path) -> Iterator[ReplicatedServers]:
    """Klamm then gives its topics three replicas, of which two must have each write."""
    tools = find_toolchain(lambda what: nullcontext())
    servers = ReplicatedServers(tools, folder, _USUAL_CLEANING)
    with ExitStack() as stack:
        for server in (servers.redis_server, *servers.brokers):
            stack.callback(server.kill)
        servers.redis_server.start()
        servers.start_brokers()
        yield servers


@contextmanager
def _klamm(servers: Any, folder: Path) -> Iterator[Cluster]:
    settings = {"topic_prefix": "klamm.", "node_resources": f"cpu={SLOTS}"}
    with Deployment(servers, folder, **settings) as deployment, ExitStack() as stack:

        def find_processes() -> dict[str, psutil.Process]:
            return {each.name: psutil.Process(each.process.pid) for each in deployment.instances}

        deployment.start()
        yield Cluster(WORKING_TREE, folder, servers.kafka, deployment.http, find_processes, stack)
