"""A real control plane, with the chart installed. No controller acts on its Deployments."""

import subprocess
from contextlib import nullcontext

import pytest

from klamm.local.cluster.toolchain import from_conda
from tests.support.control_plane import control_plane, fetch
from tests.support.engine import ROOT

LEAST = {
    "image.repository": "klamm",
    "kafka.brokers": "kafka:9092",
    "redis.url": "redis://redis",
    "services.gateway.secret": "gateway",
}
WITH_SECRETS = {"services.executor.secrets[0].secret.name": "jobs"}


def quietly(what):
    return nullcontext()


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with control_plane(fetch(quietly), tmp_path_factory.mktemp("plane")) as made:
        yield made


@pytest.fixture(scope="session")
def helm(plane):
    program = from_conda("helm", ["kubernetes-helm"], "bin/helm", "try again", quietly)

    def helm(verb, release, values, *options, expect=0):
        settings = [f"--set={name}={value}" for name, value in (LEAST | values).items()]
        done = subprocess.run(
            [program, verb, release, ROOT / "deploy/helm/klamm", *settings, *options],
            env={"HOME": plane.folder, "KUBECONFIG": plane.kubeconfig(), "HELM_NAMESPACE": "klamm"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == expect, done.stderr
        return done

    return helm


@pytest.fixture(scope="session")
def executor_token(plane, helm):
    """It has the chart's roles, and no other."""
    helm("install", "klamm", WITH_SECRETS, "--create-namespace")
    path = "/api/v1/namespaces/klamm/serviceaccounts/klamm-executor/token"
    return plane.call("POST", path, {"spec": {}})["status"]["token"]
