"""Starting a local cluster in the background, describing it, and stopping it."""

import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any

from klamm.errors import KlammError
from klamm.local.cluster.folder import Folder
from klamm.local.cluster.stopping import stop_members, stop_supervisor


def start_detached(folder: Folder, scale: Mapping[str, int]) -> None:
    """Returns once the cluster is ready."""
    command = [sys.executable, "-P", "-m", "klamm", "up", "--dir", str(folder.path)]
    command += [f"--scale={name}={count}" for name, count in scale.items()]
    log = folder.logs / "supervisor.log"
    with log.open("wb") as output:
        supervisor = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while supervisor.poll() is None:
            roll = folder.roll()
            if roll.is_ready and roll.supervisor and roll.supervisor.pid == supervisor.pid:
                return
            time.sleep(0.05)
    except KeyboardInterrupt:
        supervisor.terminate()
        supervisor.wait()
        raise
    said = log.read_text(errors="replace").strip()
    raise KlammError(said.partition("error: ")[2] or said or "the cluster stopped as it started")


def stop(folder: Folder) -> bool:
    """Returns whether anything was running."""
    roll = folder.roll()
    if not roll.is_supervised and not roll.processes:
        return False
    if roll.supervisor:
        stop_supervisor(roll.supervisor)
    with folder.locked():
        stop_members(folder)
    return True


def describe(folder: Folder) -> dict[str, Any]:
    roll = folder.running_roll()
    return {
        "kafka": roll.address("kafka"),
        "redis": f"redis://{roll.address('redis')}",
        "gateway": f"http://{roll.address('gateway-0')}",
        "token_file": str(folder.token_file),
        "logs": str(folder.logs),
        "processes": [
            {
                "name": process.name,
                "instance": process.instance,
                "pid": process.pid,
                "restarts": process.restarts,
                "health": process.health,
            }
            for process in roll.processes
            if process.is_alive
        ],
    }
