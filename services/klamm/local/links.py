"""Connects executors to an in-memory bus."""

from collections import defaultdict
from functools import partial

from klamm.executor.agent import Agent
from klamm.runtime.memory import MemoryBus
from klamm_schemas.codec import encode
from klamm_schemas.topics import LEASES, REPORTS


class MemoryLinks:
    def __init__(self, bus: MemoryBus) -> None:
        self._bus = bus
        self.agents: dict[str, Agent] = {}
        self.cut: set[str] = set()
        """The addresses of the executors that are cut off, and can neither read nor write."""
        self._unread: dict[str, list[tuple[bytes, bytes | None]]] = defaultdict(list)
        self._busy: dict[str, None] = {}
        bus.listen(LEASES, self._deliver)

    def attach(self, agent: Agent) -> None:
        """It replaces any earlier one with its address, and reads only what is written later."""
        self.agents[agent.address] = agent
        self._unread.pop(agent.address, None)
        agent.on_news = partial(self.wake, agent.address)
        self.wake(agent.address)

    def wake(self, address: str) -> None:
        self._busy[address] = None

    def pump(self) -> bool:
        """Let every executor read and report. Returns whether any had something to do."""
        busy, self._busy = [address for address in self._busy if address not in self.cut], {}
        for address in busy:
            agent = self.agents[address]
            agent.read(self._unread.pop(address, []))
            while agent.has_news:
                self.report(agent)
        return bool(busy)

    def report(self, agent: Agent) -> None:
        report = agent.report()
        self._bus.produce(REPORTS, agent.pool, encode(report))
        agent.acknowledged(report)

    def _deliver(self, key: bytes, value: bytes | None) -> None:
        address = "/".join(key.decode().split("/", 2)[:2])
        self._unread[address].append((key, value))
        self.wake(address)
