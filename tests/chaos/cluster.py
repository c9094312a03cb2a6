"""The services under test: two of each that has partitions, and three executors."""

import threading
from contextlib import contextmanager

from tests.chaos.machines import Machine
from tests.chaos.servers import PATIENCE_S
from tests.support.deployment import DECIDERS, Deployment
from tests.support.waiting import wait_until

NODE_TIMEOUT_S = 8
SCALABLE = (*DECIDERS, "projector", "accounting")
POOLS = ("default", "default", "other")
"""One for each executor. Two pools give two scheduler partitions work."""


class Cluster(Deployment):
    def __init__(self, servers, folder, faketime):
        super().__init__(
            servers,
            folder,
            topic_prefix="klamm.",
            kafka=servers.kafka_by_proxy,
            node_timeout=f"{NODE_TIMEOUT_S}s",
            node_resources="cpu=96",
            trim_after="20s",
            dependency_grace="10m",
        )
        self.http.timeout = PATIENCE_S
        self.machines = {}
        self.odd_records = {}
        """The topic of each bad record that a fault has sent, by its tag."""
        self.findings = []
        """The violations that were seen while faults struck."""
        self._faketime = faketime
        self._claimed = set()
        self._lock = threading.RLock()

    def start(self):
        for name in (*SCALABLE, "gateway"):
            self.add(name)
        self["deduper"].wait_until_ready()
        for name in SCALABLE:
            self.add(name)
        for number, pool in enumerate(POOLS):
            machine = Machine(self.folder / f"machine-{number}", self._faketime)
            executor = self.spawn("executor", machine.program, pool=pool, executor_dir=machine.disk)
            self.machines[executor] = machine
        for instance in self.instances:
            instance.wait_until_ready()

    def add(self, name):
        """A first instance has a stable name and the others have none, so both kinds are tried."""
        with self._lock:
            is_first = all(instance.name != name for instance in self.instances)
            return self.spawn(name, **{} if is_first else {"instance": ""})

    @contextmanager
    def claiming(self, candidates, random):
        """Yields one of them that no other fault is using."""

        def take():
            with self._lock:
                if free := [each for each in candidates() if each not in self._claimed]:
                    self._claimed.add(chosen := random.choice(free))
                    return chosen
            return None

        chosen = wait_until(take, "another fault to end", PATIENCE_S)
        try:
            yield chosen
        finally:
            self._claimed.remove(chosen)

    def named(self, *names):
        return [instance for instance in list(self.instances) if instance.name in names]

    def crashed(self):
        """The instances that have exited although no fault was upon them."""
        with self._lock:
            unharmed = (each for each in list(self.instances) if each not in self._claimed)
            return [each for each in unharmed if each.process.poll() is not None]
