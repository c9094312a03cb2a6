"""If the servers cannot be started, every test here fails. None is skipped."""

import pytest

from klamm import Client
from tests.support.containers import container_servers
from tests.support.deployment import TOKEN, Deployment
from tests.support.engine import backend
from tests.support.servers import local_servers


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    is_local = backend() == "processes"
    with (
        local_servers(tmp_path_factory.mktemp("servers"))
        if is_local
        else container_servers() as started
    ):
        yield started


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
