"""A Kubernetes of one node with a real kubelet, which whoever runs these tests provides.

CONTRIBUTING.md says what it must offer. The tests stop its kubelet, so it must be their own.
"""

import os

import pytest

from klamm.local.names import SERVICES
from tests.kubelet.cluster import helm, kubectl, node_address
from tests.kubelet.image import import_image
from tests.support.command import write_json
from tests.support.deployment import TOKEN, Deployment
from tests.support.ports import new_ports
from tests.support.servers import local_servers


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Pods reach them at the node's address."""
    ports = port, controller_port, _ = new_ports(3)
    listeners = f"PLAINTEXT://0.0.0.0:{port},CONTROLLER://127.0.0.1:{controller_port}"
    broker = {
        "listeners": listeners,
        "advertised.listeners": f"PLAINTEXT://{node_address()}:{port}",
    }
    redis = ["--bind", "127.0.0.1", node_address(), "--protected-mode", "no"]
    with local_servers(tmp_path_factory.mktemp("servers"), ports, broker, (), redis) as made:
        yield made


@pytest.fixture(scope="session")
def install(servers, tmp_path_factory):
    """Installs the chart or upgrades it, with so many replicas of each service."""
    image, tag = import_image(tmp_path_factory.mktemp("image")).split(":")
    kubectl("create", "namespace", "klamm")
    kubectl("create", "-nklamm", "secret", "generic", "gateway", f"--from-literal=token={TOKEN}")

    def install(replicas):
        values = {
            "image.repository": image,
            "image.tag": tag,
            "kafka.brokers": servers.kafka.replace("127.0.0.1", node_address()),
            "redis.url": servers.redis.replace("127.0.0.1", node_address()),
            "services.gateway.secret": "gateway",
            "services.gateway.replicas": replicas,
            "defaults.replicas": replicas,
        }
        helm("upgrade", "--install", values=values)

    return install


@pytest.fixture(scope="module")
def cluster(servers, install, tmp_path_factory):
    """The services are processes, and the executor has the chart's rights and no other."""
    install(replicas=0)
    folder = tmp_path_factory.mktemp("cluster")
    config = kubectl("config", "view", "--flatten", as_json=True)
    config["users"][0]["user"] = {"token": kubectl("create", "token", "-nklamm", "klamm-executor")}
    settings = {"drivers": "kubernetes", "node_timeout": "5m", "pod_error_grace": "8s"}
    with Deployment(servers, folder, **settings) as made:
        made.env["KUBECONFIG"] = os.fspath(write_json(folder / "kubeconfig", config))
        yield made.start(*(name for name in SERVICES if name != "accounting"))
