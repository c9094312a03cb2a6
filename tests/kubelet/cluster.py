"""The tests' hands on the cluster and on its kubelet."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, nullcontext
from pathlib import Path

from klamm.local.cluster.toolchain import from_conda
from tests.support.engine import ROOT
from tests.support.waiting import is_running, wait_until


def node_address():
    return os.environ["WITH_KUBERNETES_NODE_IP"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def kubectl(*arguments, as_json=False):
    return (
        json.loads(run("kubectl", *arguments, "-ojson")) if as_json else run("kubectl", *arguments)
    )


def create(kind, name, version="v1", **fields):
    made = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
    run("kubectl", "create", "-nklamm-jobs", "-f-", input=json.dumps(made))


def fetch_helm():
    return from_conda("helm", ["kubernetes-helm"], "bin/helm", "try again", lambda _: nullcontext())


def helm(*words, values):
    settings = [f"--set={name}={value}" for name, value in values.items()]
    run(fetch_helm(), *words, "-nklamm", "klamm", ROOT / "deploy/helm/klamm", *settings)


def _kubelet_pid():
    return int(Path(os.environ["WITH_KUBERNETES_RUN"], "kubelet.pid").read_text())


@contextmanager
def kubelet_frozen():
    os.kill(_kubelet_pid(), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(_kubelet_pid(), signal.SIGCONT)


@contextmanager
def kubelet_down():
    os.kill(pid := _kubelet_pid(), signal.SIGKILL)
    wait_until(lambda: not is_running(pid), "the kubelet to end")
    try:
        yield
    finally:
        run("setsid", "--fork", "sh", "-c", "exec run-kubelet >/dev/null 2>&1")


if __name__ == "__main__":
    # The cluster may have no way out to the network.
    fetch_helm()
