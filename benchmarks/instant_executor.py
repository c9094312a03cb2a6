"""Executors whose attempts end as they start, to measure Klamm and not the kernel.

An attempt with the command `hold` stays instead. SIGUSR1 ends the oldest of those.
"""

import argparse
import asyncio
import signal
from collections import deque
from functools import partial

from klamm.executor.agent import Agent
from klamm.executor.driver import Observer, Task
from klamm.executor.link import Link
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import join_cluster
from klamm.service.health import Health
from klamm.service.process import run_service
from klamm.service.settings import ServiceSettings
from klamm.service.tasks import run_together
from klamm.service.wall_clock import now_ms
from klamm_schemas.private.leases import AttemptId, End, NodeSpec, Start

ODD_ONES_FAIL = "exit $((KLAMM_INDEX % 2))"
HOLD = "hold"
SPARE = "spare"
"""A resource of which every node has plenty, so that a job can run in a pool that is full."""

_NODES_PER_EXECUTOR = 1000

_held: deque[tuple[Observer, AttemptId]] = deque()


class InstantDriver:
    observer: Observer

    def launch(self, task: Task) -> None:
        attempt, command = task.present.attempt, task.launch.command
        self.observer.started(Start(attempt, now_ms()))
        if command and command[0] == HOLD:
            _held.append((self.observer, attempt))
        else:
            _end(self.observer, attempt, attempt.index % 2 if command == ODD_ONES_FAIL else 0)

    def stop(self, attempt: AttemptId) -> None:
        pass

    def forget(self, attempts: list[AttemptId]) -> None:
        pass


def _end(observer: Observer, attempt: AttemptId, code: int = 0) -> None:
    observer.ended(End(attempt, "failed" if code else "succeeded", code, "", now_ms()))


async def serve(options: argparse.Namespace, health: Health) -> None:
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, lambda: _end(*_held.popleft()))
    clients = Clients(ServiceSettings.load(), "executor")
    layout = await join_cluster(clients, health, create=False)
    resources = (("cpu", options.cpus * 1000), ("memory", 2**40 * 1000), (SPARE, 1000 * 1000))
    nodes = [NodeSpec(f"{options.name}-{number}", resources) for number in range(options.nodes)]
    links = []
    for first in range(0, len(nodes), _NODES_PER_EXECUTOR):
        driver, own = InstantDriver(), nodes[first : first + _NODES_PER_EXECUTOR]
        agent = driver.observer = Agent(options.pool, own[0].name, own, driver, now_ms)
        links.append(Link(clients, layout.partitions, agent).run())
    await run_together(*links)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("pool")
    parser.add_argument("nodes", type=int)
    parser.add_argument("cpus", type=int, help="of each node")
    run_service("executor", ServiceSettings.load(), partial(serve, parser.parse_args()))
