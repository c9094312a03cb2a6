"""A cluster of the benchmark's own. `running` starts one by `klamm up`, with its defaults."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.timing import SLOTS, wait_for
from benchmarks.versions import WORKING_TREE, Version
from benchmarks.workloads import Producer

SERVERS = ("kafka", "redis")
DECIDERS = ("deduper", "rescheduler", "admission", "scheduler")
SERVICES = (*DECIDERS, "projector")
"""Those that have work for every job."""
INSTANT = "instant"
"""A pool of instant executors, and a queue that leads there."""

_IDLE_CORES = 0.1


@dataclass
class Cluster:
    version: Version
    folder: Path
    kafka: str
    http: httpx.Client
    find_processes: Callable[[], dict[str, psutil.Process]]
    _stack: ExitStack
    _instant: dict[str, psutil.Process] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.producer = self._stack.enter_context(closing(Producer(self.kafka)))

    def add_nodes(self, pool: str = INSTANT, nodes: int = 1, cpus: int = 2000) -> psutil.Process:
        """Of instant executors. The pool gets a queue of its name."""
        name = f"instant-{len(self._instant)}"
        process = self._instant[name] = psutil.Popen(
            [
                self.version.python,
                "-m",
                "benchmarks.instant_executor",
                name,
                pool,
                f"{nodes}",
                f"{cpus}",
            ],
            cwd=self.version.source,
            env=os.environ | {"KLAMM_KAFKA": self.kafka},
            stderr=self._stack.enter_context((self.folder / f"{name}.log").open("wb")),
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        self.producer.apply_queues([{"name": pool, "pool": pool}])
        last = f'"{name}-{nodes - 1}"'
        wait_for(lambda: last in self.http.get("/v1/nodes").text, "the nodes", step_s=0.5)
        return process

    def processes(self) -> dict[str, psutil.Process]:
        """A second instance is `<name>-1`."""
        found = self.find_processes()
        return found | {"keeper": found["executor"].children()[0]} | self._instant

    def warm_up(self) -> None:
        """The JVM compiles as it goes. This also adds the pool of instant executors."""
        self.add_nodes()
        self.producer.rate(10_000, 1, queue=INSTANT)
        self.producer.rate(1000, 1)

    @contextmanager
    def cpu_s(self) -> Iterator[dict[str, float]]:
        """Is filled, once the block ends, with what each process has used within it."""
        processes = self.processes()
        used = {name: -_cpu_s(process) for name, process in processes.items()}
        yield used
        for name, process in processes.items():
            used[name] += _cpu_s(process)

    def wait_until_idle(self) -> None:
        """So that what is left of one measurement does not slow the next."""

        def is_idle() -> bool:
            with self.cpu_s() as used:
                time.sleep(1)
            return sum(used[name] for name in SERVICES) < _IDLE_CORES

        wait_for(is_idle, "the services to be idle")

    def resident_mib(self) -> dict[str, float]:
        return {name: p.memory_info().rss / 2**20 for name, p in self.processes().items()}

    def shows_finished(self, job_id: str) -> bool:
        answer: Any = self.http.get(f"/v1/jobs/{job_id}/summary")
        return bool(answer.is_success and answer.json()["state"] == "succeeded")


@contextmanager
def running(
    *scale: str, version: Version = WORKING_TREE, slots: int | None = SLOTS
) -> Iterator[Cluster]:
    """With `slots` of None, its node offers what it detects."""
    environment = os.environ | ({"KLAMM_NODE_RESOURCES": f"cpu={slots}"} if slots else {})
    with scratch() as folder, ExitStack() as stack:

        def klamm(*arguments: str) -> bytes:
            command = [*version.klamm, *arguments, "--dir", str(folder)]
            return _output_of(command, environment)

        def find_processes() -> dict[str, psutil.Process]:
            found = {}
            for listed in json.loads(klamm("ps", "--json"))["processes"]:
                suffix = f"-{listed['instance']}" if listed["instance"] else ""
                found[listed["name"] + suffix] = psutil.Process(listed["pid"])
            return found | {"supervisor": found["executor"].parent()}

        stack.callback(klamm, "down")
        klamm("up", "--detach", *(f"--scale={setting}" for setting in scale))
        described = json.loads(klamm("ps", "--json"))
        token = Path(described["token_file"]).read_text().strip()
        http = httpx.Client(
            base_url=described["gateway"],
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
            timeout=120,
        )
        stack.enter_context(http)
        yield Cluster(version, folder, described["kafka"], http, find_processes, stack)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="klamm-bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _output_of(command: list[str], environment: Mapping[str, str]) -> bytes:
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


def _cpu_s(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))
