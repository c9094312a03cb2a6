"""Klamm's services as processes that a test can start, kill and question one by one."""

import os
import secrets
import signal
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from klamm.local.cluster.folder import Folder
from klamm.local.cluster.stopping import stop_keepers
from klamm.local.names import SERVICES
from tests.support.command import KLAMM, klamm, klamm_json
from tests.support.outsider import Outsider
from tests.support.ports import new_ports
from tests.support.waiting import wait_until

DECIDERS = SERVICES[:4]
TOKEN = "a-token-for-the-tests"

_http = httpx.Client(trust_env=False, verify=False, timeout=5)


class Instance:
    def __init__(self, name, env, log, program):
        self.name, self.env, self.log, self.label = name, env, log, log.stem
        self._program = program
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            command = [*self._program, "serve", self.name]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        return self

    def probe(self, path):
        with suppress(httpx.TransportError):
            return _http.get(f"http://{self.env['KLAMM_HEALTH_ADDRESS']}{path}")

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return (answer := self.probe("/readyz")) is not None and answer.is_success

    def wait_until_ready(self):
        wait_until(self.is_ready, f"{self.name} to be ready; see {self.log}")
        return self

    def samples(self, name):
        families = text_string_to_metric_families(self.probe("/metrics").text)
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name):
        return sum(sample.value for sample in self.samples(name))

    def partitions(self):
        return {sample.labels["partition"] for sample in self.samples("klamm_inbox_lag_records")}

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log.read_text()


class Deployment:
    """Has topics of its own, so many can share one broker."""

    def __init__(self, servers, folder: Path, **settings):
        self.servers, self.folder = servers, folder
        self.prefix = settings.pop("topic_prefix", f"test-{secrets.token_hex(3)}.")
        (port,) = new_ports(1)
        self.env = _variables(
            kafka=servers.kafka,
            redis=servers.redis,
            topic_prefix=self.prefix,
            token=TOKEN,
            gateway=f"http://127.0.0.1:{port}",
            gateway_address=f"127.0.0.1:{port}",
            executor_dir=Folder(folder).executors,
            node_resources="cpu=16",
            drivers="process",
        ) | _variables(**settings)
        self.instances = []
        self._numbers = count()
        self.outsider = Outsider(servers.kafka, self.prefix)
        self.http = httpx.Client(
            base_url=self.env["KLAMM_GATEWAY"],
            headers={"Authorization": f"Bearer {TOKEN}"},
            trust_env=False,
            timeout=60,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for instance in self.instances:
            instance.kill()
        stop_keepers(Folder(self.folder))
        self.outsider.close()
        self.http.close()

    def __getitem__(self, name):
        return next(instance for instance in self.instances if instance.name == name)

    def spawn(self, name, program=KLAMM, **settings):
        label, (port,) = f"{name}-{next(self._numbers)}", new_ports(1)
        own = {"instance": label, "node_name": label, "health_address": f"127.0.0.1:{port}"}
        env = os.environ | self.env | _variables(**own | settings)
        self.instances.append(Instance(name, env, self.folder / f"{label}.log", program))
        return self.instances[-1]

    def start(self, *names):
        for instance in [self.spawn(name) for name in names or SERVICES]:
            instance.wait_until_ready()
        return self

    def klamm(self, *arguments, env=None, **options):
        return klamm(*arguments, env=self.env | (env or {}), **options)

    def logs(self, job_id, *options):
        return self.klamm("logs", job_id, *options).stdout

    def add_pool(self, name):
        """With a queue of the same name."""
        self.outsider.send({"type": "apply_queue", "queue": {"name": name, "pool": name}})

    def klamm_json(self, *arguments, env=None, **options):
        return klamm_json(*arguments, env=self.env | (env or {}), **options)


def _variables(**settings):
    return {f"KLAMM_{name.upper()}": str(value) for name, value in settings.items()}
