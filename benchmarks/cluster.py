"""A cluster of the benchmark's own, started by `klamm up` with its defaults."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.timing import SLOTS, wait_for
from benchmarks.workloads import Producer

KLAMM = [sys.executable, "-m", "klamm"]
SERVERS = ("kafka", "redis")
INSTANT = "instant"
"""A pool of instant executors, and a queue that leads there."""


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack, scale: tuple[str, ...]) -> None:
        self.folder, self._stack = folder, stack
        self._instant: dict[str, psutil.Process] = {}
        stack.callback(self.klamm, "down")
        self.klamm("up", "--detach", *(f"--scale={setting}" for setting in scale))
        described = json.loads(self.klamm("ps", "--json"))
        self.kafka = described["kafka"]
        self.producer = stack.enter_context(closing(Producer(self.kafka)))
        token = Path(described["token_file"]).read_text().strip()
        self.http = stack.enter_context(
            httpx.Client(
                base_url=described["gateway"],
                headers={"Authorization": f"Bearer {token}"},
                trust_env=False,
                timeout=120,
            )
        )

    def klamm(self, *arguments: str) -> bytes:
        command = [*KLAMM, *arguments, "--dir", str(self.folder)]
        environment = os.environ | {"KLAMM_NODE_RESOURCES": f"cpu={SLOTS}"}
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout

    def add_nodes(self, pool: str = INSTANT, nodes: int = 1, cpus: int = 2000) -> psutil.Process:
        """Of instant executors. The pool gets a queue of its name."""
        name = f"instant-{len(self._instant)}"
        process = self._instant[name] = psutil.Popen(
            [
                sys.executable,
                "-m",
                "benchmarks.instant_executor",
                name,
                pool,
                f"{nodes}",
                f"{cpus}",
            ],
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
        found = {}
        for listed in json.loads(self.klamm("ps", "--json"))["processes"]:
            suffix = f"-{listed['instance']}" if listed["instance"] else ""
            found[listed["name"] + suffix] = psutil.Process(listed["pid"])
        keepers = found["executor"].children()
        supervisor = found["executor"].parent()
        return found | {"keeper": keepers[0], "supervisor": supervisor} | self._instant

    @contextmanager
    def cpu_s(self) -> Iterator[dict[str, float]]:
        """Is filled, once the block ends, with what each process has used within it."""
        processes = self.processes()
        used = {name: -_cpu_s(process) for name, process in processes.items()}
        yield used
        for name, process in processes.items():
            used[name] += _cpu_s(process)

    def resident_mib(self) -> dict[str, float]:
        return {name: p.memory_info().rss / 2**20 for name, p in self.processes().items()}

    def shows_finished(self, job_id: str) -> bool:
        answer: Any = self.http.get(f"/v1/jobs/{job_id}/summary")
        return bool(answer.is_success and answer.json()["state"] == "succeeded")


@contextmanager
def running(*scale: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="klamm-bench-") as folder, ExitStack() as stack:
        yield Cluster(Path(folder), stack, scale)


def _cpu_s(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))
