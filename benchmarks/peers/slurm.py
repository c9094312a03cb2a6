"""Slurm from Debian's packages, with one node, tuned by its High Throughput Computing guide."""

import os
import re
import secrets
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.timing import SLOTS, wait_for
from klamm.local.cluster.toolchain import Progress, cached
from tests.support.isolation import add_loopback_address, has_only_loopback

_PACKAGES = (
    *("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins"),
    *("munge", "libmunge2", "libhwloc15", "liblua5.1-0"),
)
_TUNING = {
    "AccountingStorageType": "accounting_storage/none",
    "JobAcctGatherType": "jobacct_gather/none",
    "JobCompType": "jobcomp/none",
    "PriorityType": "priority/basic",
    "SchedulerType": "sched/builtin",
    # The guide's example delays scheduling by seconds, for clusters with many nodes to fill.
    "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0",
    "MinJobAge": "2",
    "ProctrackType": "proctrack/pgid",
    "TaskPlugin": "task/none",
    "SlurmctldDebug": "error",
    "SlurmdDebug": "error",
}
_MUNGE_THREADS = 10


def fetch(progress: Progress) -> Path:
    """Unpacked and not installed, so that no service is started outside the namespace."""
    with cached("slurm") as (folder, is_there):
        if not is_there:
            with progress("fetching Slurm with apt-get"):
                folder.mkdir(exist_ok=True)
                subprocess.run(["apt-get", "-qq", "download", *_PACKAGES], cwd=folder, check=True)
                for package in folder.glob("*.deb"):
                    subprocess.run(["dpkg", "--extract", package, folder], check=True)
    return folder


class Slurm:
    def __init__(self, environment: dict[str, str], folder: Path) -> None:
        self._environment, self._folder = environment, folder

    def submit(self, command: list[str], count: int = 1) -> None:
        array = [f"--array=1-{count}"] if count > 1 else []
        self._run("sbatch", "--output=/dev/null", *array, "--wrap", shlex.join(command))

    def rate(self, jobs: int, indexes: int) -> float:
        wanted, began_at = self._completed() + jobs * indexes, time.perf_counter()
        for _ in range(jobs):
            self.submit(["true"], indexes)
        wait_for(lambda: self._completed() >= wanted, "Slurm's jobs", step_s=0.1)
        return jobs * indexes / (time.perf_counter() - began_at)

    def has_node(self) -> bool:
        return self._run("sinfo", "--noheader", "--format=%T", check=False).strip() == "idle"

    def _completed(self) -> int:
        counts = dict(re.findall(r"Jobs (\w+): +(\d+)", self._run("sdiag")))
        if counts["failed"] != "0":
            raise RuntimeError(f"Slurm's jobs have failed: {counts}")
        return int(counts["completed"])

    def _run(self, *command: str, check: bool = True) -> str:
        return subprocess.run(
            command,
            env=self._environment,
            cwd=self._folder,
            check=check,
            capture_output=True,
            text=True,
        ).stdout


@contextmanager
def running(root: Path, folder: Path) -> Iterator[Slurm]:
    if not has_only_loopback():
        raise RuntimeError("Slurm is started only where there is no network but loopback")
    # Slurm resolves with AI_ADDRCONFIG, which finds nothing while there is only 127.0.0.1.
    add_loopback_address("127.0.0.2")
    (plugins,) = root.glob("usr/lib/*/slurm-wlm")
    environment = {
        "PATH": f"{root}/usr/sbin:{root}/usr/bin:{os.defpath}",
        "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
        "SLURM_CONF": str(folder / "slurm.conf"),
    }
    (folder / "slurm.conf").write_text(_config(plugins, folder))
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    munge_files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as stack:

        def start(*command: str) -> None:
            log = stack.enter_context((folder / f"{command[0]}.log").open("wb"))
            daemon = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)

        socket, threads = f"--socket={folder}/munge.socket", f"--num-threads={_MUNGE_THREADS}"
        start("munged", "--foreground", "--force", socket, threads, *munge_files)
        wait_for((folder / "munge.socket").exists, "MUNGE", 30)
        start("slurmctld-wlm", "-D")
        start("slurmd-wlm", "-D", "-d", f"{root}/usr/sbin/slurmstepd-wlm")
        slurm = Slurm(environment, folder)
        wait_for(slurm.has_node, "Slurm's node", 60, step_s=0.5)
        yield slurm


def _config(plugins: Path, folder: Path) -> str:
    settings = _TUNING | {
        "ClusterName": "bench",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "PluginDir": str(plugins),
        "AuthInfo": f"socket={folder}/munge.socket",
        "StateSaveLocation": str(folder / "state"),
        "SlurmdSpoolDir": str(folder / "spool"),
        "SlurmctldPidFile": str(folder / "slurmctld.pid"),
        "SlurmdPidFile": str(folder / "slurmd.pid"),
        "MailProg": "/bin/true",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "NodeName": f"localhost NodeAddr=127.0.0.1 CPUs={SLOTS}",
        "PartitionName": "all Nodes=localhost Default=YES",
    }
    return "".join(f"{name}={value}\n" for name, value in settings.items())
