"""One version of Klamm in a cluster that has two: its instances, its command and its client."""

from dataclasses import dataclass, field
from subprocess import run

from tests.release.cluster.instances import all_ready, stop_all
from tests.release.installation import ROOT
from tests.support.deployment import Deployment
from tests.support.ports import new_ports


@dataclass
class Version:
    name: str
    program: list
    python: str
    deployment: Deployment
    pools: list
    services: dict = field(default_factory=dict)
    executors: list = field(default_factory=list)

    def __post_init__(self):
        self.address = f"127.0.0.1:{new_ports(1)[0]}"

    def start(self, names):
        for name in names:
            if name == "executor":
                self.executors = [self._spawn(name, pool=pool) for pool in self.pools]
            else:
                self.services[name] = self._spawn(name)
        all_ready([*self.services.values(), *self.executors])

    def _spawn(self, name, **settings):
        # With no instance name, one that stops hands its partitions over at once.
        own = {"instance": "", "gateway_address": self.address, "node_resources": "cpu=2"}
        return self.deployment.spawn(name, program=self.program, **own, **settings)

    def stop(self, names):
        stop_all([self.services.pop(name) for name in names])

    def ask(self, gateway, *arguments):
        env = {"KLAMM_GATEWAY": f"http://{gateway.address}"}
        return self.deployment.klamm(*arguments, program=self.program, env=env)

    def run_client(self, gateway, queue):
        """Returns the id of a job that it has run."""
        name = f"{self.name}-client-to-{gateway.name}-gateway"
        env = self.deployment.instances[0].env | {"KLAMM_GATEWAY": f"http://{gateway.address}"}
        command = [self.python, "-m", "tests.release.cluster.client_program", name, queue]
        run(command, cwd=ROOT, env=env, check=True)
        return name
