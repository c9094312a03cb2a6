"""Starting a local cluster in the background, describing it, and stopping it."""

import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any

from klamm.errors import KlammError
from klamm.local.cluster.folder import Folder
from klamm.local.cluster.stopping import stop_children, stop_supervisor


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
            state = folder.read_state()
            if state.is_ready and state.supervisor and state.supervisor.pid == supervisor.pid:
                return
            time.sleep(0.05)
    except KeyboardInterrupt:
        supervisor.terminate()
        supervisor.wait()
        raise
    output_text = log.read_text(errors="replace").strip()
    raise KlammError(
        output_text.partition("error: ")[2] or output_text or "the cluster stopped as it started"
    )


def stop(folder: Folder) -> bool:
    """Returns whether anything was running."""
    state = folder.read_state()
    if not state.is_supervised and not state.processes:
        return False
    if state.supervisor:
        stop_supervisor(state.supervisor)
    with folder.locked():
        stop_children(folder)
    return True


def describe(folder: Folder) -> dict[str, Any]:
    state = folder.read_running_state()
    return {
        "kafka": state.address("kafka"),
        "redis": f"redis://{state.address('redis')}",
        "gateway": f"http://{state.address('gateway-0')}",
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
            for process in state.processes
            if process.is_alive
        ],
    }
