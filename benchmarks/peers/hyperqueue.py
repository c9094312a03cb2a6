"""HyperQueue in its fastest form: no journal, no output files, and a worker in a small process.

Its Python package is the only build on the registries, and that cannot turn the journal on.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import SLOTS
from klamm.local.cluster.toolchain import Progress, cached

VERSION = "0.27.0"

_HOST = """
import sys
from hyperqueue.cluster import LocalCluster, WorkerConfig

with LocalCluster(sys.argv[1], WorkerConfig(cores=int(sys.argv[2]))):
    print("ready", flush=True)
    sys.stdin.read()
"""
"""The server and the worker are threads of this program, which is forked for each task."""
_LOOK_EVERY_S = 0.01
_STILL_S = 1


def fetch(progress: Progress) -> Path:
    with cached(f"hyperqueue-{VERSION}") as (folder, is_there):
        if not is_there:
            with progress("fetching HyperQueue with pip"):
                install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
                subprocess.run([*install, f"hyperqueue=={VERSION}"], check=True)
    return folder


class HyperQueue:
    def __init__(self, client: Any, make_job: Any, folder: Path, host_pid: int) -> None:
        self._client, self._make_job, self._folder = client, make_job, folder
        self._host_stat = Path(f"/proc/{host_pid}/stat")

    def submit(self, command: list[str]) -> Any:
        return self._client.submit(self._job(command, 1))

    def rate(self, jobs: int, indexes: int) -> float:
        """Until the worker has reaped its last task, since the client looks only once a second."""
        made = [self._job(["true"], indexes) for _ in range(jobs)]
        began_at = time.perf_counter()
        submitted = [self._client.submit(job) for job in made]
        ended_at, faults = time.perf_counter(), self._faults_of_reaped_tasks()
        while time.perf_counter() < ended_at + _STILL_S:
            time.sleep(_LOOK_EVERY_S)
            if (latest := self._faults_of_reaped_tasks()) != faults:
                ended_at, faults = time.perf_counter(), latest
        self._client.wait_for_jobs(submitted)
        if self._faults_of_reaped_tasks() != faults:
            raise RuntimeError("HyperQueue stood still, and then ran more tasks")
        return jobs * indexes / (ended_at - began_at)

    def _job(self, command: list[str], tasks: int) -> Any:
        job = self._make_job(default_workdir=self._folder)
        for _ in range(tasks):
            job.program(command, stdout=None, stderr=None)
        return job

    def _faults_of_reaped_tasks(self) -> str:
        """`cminflt` in proc(5), which grows with each one."""
        return self._host_stat.read_text().rpartition(")")[2].split()[8]


@contextmanager
def running(packages: Path, folder: Path) -> Iterator[HyperQueue]:
    os.environ["TQDM_DISABLE"] = "1"
    sys.path.append(str(packages))
    from hyperqueue import Client, Job

    with subprocess.Popen(
        [sys.executable, "-S", "-c", _HOST, str(folder), str(SLOTS)],
        env={"PATH": os.defpath, "PYTHONPATH": str(packages)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as host:
        if "ready\n" not in (host.stdout or ()):
            raise RuntimeError("HyperQueue did not start")
        client = Client(folder)
        queue = HyperQueue(client, Job, folder, host.pid)
        client.wait_for_jobs([queue.submit(["true"])])
        yield queue
