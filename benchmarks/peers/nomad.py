"""Nomad: a server with its Raft log on disk, and a client that runs processes with raw_exec."""

import json
import os
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from benchmarks.timing import SLOTS, wait_for
from klamm.local.cluster.toolchain import Progress, from_conda
from tests.support.isolation import has_only_loopback

VERSION = "1.11.3"

_HOST = "127.0.0.1"
_MHZ_PER_SLOT = 100
_NOBODY = 65534
_ROLES: dict[str, tuple[int, dict[str, Any]]] = {
    "server": (4646, {"server": {"enabled": True, "bootstrap_expect": 1}}),
    "client": (
        5646,
        {
            "client": {
                "enabled": True,
                "servers": [f"{_HOST}:4647"],
                "network_interface": "lo",
                "cpu_total_compute": SLOTS * _MHZ_PER_SLOT,
                "options": {
                    # Or it asks the metadata address of each cloud where it is.
                    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,"
                    "consul,vault",
                    "driver.allowlist": "raw_exec",
                },
            },
            "plugin": [{"raw_exec": [{"config": [{"enabled": True}]}]}],
        },
    ),
}


def fetch(progress: Progress) -> Path:
    return from_conda("nomad", [f"nomad =={VERSION}"], "bin/nomad", "try again", progress)


class Nomad:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def submit(self, command: list[str], count: int = 1, prefix: str = "job") -> None:
        task = {
            "Name": "task",
            "Driver": "raw_exec",
            "Config": {"command": command[0], "args": command[1:]},
            "Resources": {"CPU": _MHZ_PER_SLOT, "MemoryMB": 16},
        }
        group = {"Name": "all", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 101}}
        job = {"ID": f"{prefix}-{secrets.token_hex(4)}", "Type": "batch", "TaskGroups": [group]}
        self._http.post("jobs", json={"Job": job}).raise_for_status()

    def rate(self, jobs: int, indexes: int) -> float:
        prefix, began_at = secrets.token_hex(4), time.perf_counter()
        for _ in range(jobs):
            self.submit(["true"], indexes, prefix)

        def is_done() -> bool:
            listed = self._http.get("jobs", params={"prefix": prefix}).json()
            done = sum(job["JobSummary"]["Summary"]["all"]["Complete"] for job in listed)
            return done == jobs * indexes

        wait_for(is_done, "Nomad's jobs", step_s=0.25)
        return jobs * indexes / (time.perf_counter() - began_at)

    def has_node(self) -> bool:
        try:
            answer = self._http.get("nodes")
        except httpx.TransportError:
            return False
        return answer.is_success and any(node["Status"] == "ready" for node in answer.json())


@contextmanager
def running(program: Path, folder: Path) -> Iterator[Nomad]:
    if not has_only_loopback():
        raise RuntimeError("Nomad is started only where there is no network but loopback")
    # As root it would make cgroups and mounts. It may not be able to reach root's cache.
    is_root = Path("/proc/self/uid_map").read_text().split()[2] != "1"
    (folder / "nomad").write_bytes(program.read_bytes())
    (folder / "nomad").chmod(0o755)
    if is_root:
        os.chown(folder, _NOBODY, _NOBODY)
    with ExitStack() as stack:
        for role in _ROLES:
            config = folder / f"{role}.json"
            config.write_text(json.dumps(_config(role, folder)))
            log = stack.enter_context((folder / f"{role}.log").open("wb"))
            agent = subprocess.Popen(
                [folder / "nomad", "agent", "-config", config],
                env={"PATH": os.defpath, "CHECKPOINT_DISABLE": "1", "TMPDIR": str(folder)},
                user=_NOBODY if is_root else None,
                cwd=folder,
                stdout=log,
                stderr=log,
            )
            stack.callback(agent.wait)
            stack.callback(agent.kill)
        http = httpx.Client(base_url=f"http://{_HOST}:4646/v1/", trust_env=False, timeout=60)
        nomad = Nomad(stack.enter_context(http))
        wait_for(nomad.has_node, "Nomad's client", 90)
        yield nomad


def _config(role: str, folder: Path) -> dict[str, Any]:
    first_port, own = _ROLES[role]
    ports = {name: first_port + n for n, name in enumerate(("http", "rpc", "serf"))}
    return own | {
        "name": role,
        "data_dir": str(folder / role),
        "bind_addr": _HOST,
        "ports": ports,
        "advertise": {name: f"{_HOST}:{port}" for name, port in ports.items()},
        "log_level": "WARN",
        "disable_update_check": True,
        "consul": dict.fromkeys(("auto_advertise", "server_auto_join", "client_auto_join"), False),
    }
