"""An executor whose attempts end as they start, to measure Klamm and not the kernel."""

from klamm.executor.agent import Agent
from klamm.executor.driver import Observer, Task
from klamm.executor.link import Link
from klamm.runtime.health import Health
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.layout import join_cluster
from klamm.runtime.process import run_service
from klamm.runtime.settings import ServiceSettings
from klamm.runtime.wall_clock import now_ms
from klamm_schemas.private.leases import AttemptId, End, Node, Start

POOL = "instant"
ODD_ONES_FAIL = "exit $((KLAMM_INDEX % 2))"
_CPUS = 2000


class InstantDriver:
    observer: Observer

    def launch(self, task: Task) -> None:
        attempt = task.present.attempt
        code = attempt.index % 2 if task.launch.command == ODD_ONES_FAIL else 0
        self.observer.started(Start(attempt, now_ms()))
        self.observer.ended(End(attempt, "failed" if code else "succeeded", code, "", now_ms()))

    def stop(self, attempt: AttemptId) -> None:
        pass

    def forget(self, attempts: list[AttemptId]) -> None:
        pass


async def serve(health: Health) -> None:
    clients = Clients(ServiceSettings.load(), "executor")
    layout = await join_cluster(clients, health, create=False)
    driver = InstantDriver()
    node = Node("instant", (("cpu", _CPUS * 1000),))
    agent = driver.observer = Agent(POOL, node.name, [node], driver, now_ms)
    await Link(clients, layout.partitions, agent).run()


if __name__ == "__main__":
    run_service("executor", ServiceSettings.load(), serve)
