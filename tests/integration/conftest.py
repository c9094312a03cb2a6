"""If the servers cannot be started, every test here fails. None is skipped."""

import pytest

from klamm import Client
from klamm.testing.starting import start_servers
from tests.support.deployment import TOKEN, Deployment
from tests.support.ports import new_ports
from tests.support.servers import BROKER_SETTINGS


@pytest.fixture(scope="session")
def klamm_servers(tmp_path_factory):
    """As the plugin's, with a broker that compacts and recovers sooner."""
    with start_servers(
        tmp_path_factory.mktemp("servers"), BROKER_SETTINGS, new_ports(3)
    ) as started:
        yield started


@pytest.fixture(scope="session")
def servers(klamm_servers):
    return klamm_servers


@pytest.fixture
def deployment(servers, tmp_path):
    """With no service started yet."""
    with Deployment(servers, tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def cluster(request, servers, tmp_path_factory):
    """One of each service, shared by the tests of a module, with its SETTINGS if it has any."""
    settings = getattr(request.module, "SETTINGS", {})
    with Deployment(servers, tmp_path_factory.mktemp("cluster"), **settings) as made:
        yield made.start()


@pytest.fixture
def client(cluster):
    with Client(cluster.env["KLAMM_GATEWAY"], TOKEN) as made:
        yield made
