"""HyperQueue with no journal. Its server and its worker are threads of this process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import SLOTS
from klamm.local.cluster.toolchain import Progress, cached

VERSION = "0.27.0"

_OUTPUT = "%{CWD}/%{JOB_ID}-%{TASK_ID}"


def fetch(progress: Progress) -> Path:
    with cached(f"hyperqueue-{VERSION}") as (folder, is_there):
        if not is_there:
            with progress("fetching HyperQueue with pip"):
                install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
                subprocess.run([*install, f"hyperqueue=={VERSION}"], check=True)
    return folder


class HyperQueue:
    def __init__(self, client: Any, make_job: Any, folder: Path) -> None:
        self._client, self._make_job, self._folder = client, make_job, folder

    def submit(self, command: list[str], count: int = 1, folder: str | None = None) -> Any:
        job = self._make_job(default_workdir=folder or self._folder)
        for _ in range(count):
            job.program(command, stdout=f"{_OUTPUT}.stdout", stderr=f"{_OUTPUT}.stderr")
        return self._client.submit(job)

    def rate(self, jobs: int, indexes: int) -> float:
        """Until the last task's output file appears: its client looks only once a second."""
        folder, began_at = tempfile.mkdtemp(dir=self._folder), time.time()
        self._client.wait_for_jobs([self.submit(["true"], indexes, folder) for _ in range(jobs)])
        times = [path.stat().st_mtime for path in Path(folder).rglob("*.stdout")]
        if len(times) != jobs * indexes:
            raise RuntimeError(f"HyperQueue left {len(times)} output files")
        return len(times) / (max(times) - began_at)


@contextmanager
def running(packages: Path, folder: Path) -> Iterator[HyperQueue]:
    os.environ["TQDM_DISABLE"] = "1"
    sys.path.append(str(packages))
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    with LocalCluster(str(folder), WorkerConfig(cores=SLOTS)) as cluster:
        client = cluster.client()
        queue = HyperQueue(client, Job, folder)
        client.wait_for_jobs([queue.submit(["true"])])
        yield queue
