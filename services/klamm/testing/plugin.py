"""The pytest plugin. Every run of pytest loads it, so only its fixtures import anything."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from klamm.testing.cluster import Cluster
    from klamm.testing.servers import Servers


@pytest.fixture(scope="session")
def klamm_servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Servers"]:
    """Kafka and Redis, in containers if a Docker engine answers and as processes if not."""
    from klamm.testing.starting import start_servers

    with start_servers(tmp_path_factory.mktemp("klamm-servers")) as servers:
        yield servers


@pytest.fixture(scope="session")
def klamm_session_cluster(
    klamm_servers: "Servers", tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Cluster"]:
    """The cluster behind `klamm_cluster`, for its addresses in fixtures of a wider scope."""
    from klamm.testing.starting import start_cluster

    with start_cluster(klamm_servers, tmp_path_factory.mktemp("klamm")) as cluster:
        yield cluster


@pytest.fixture
def klamm_cluster(klamm_session_cluster: "Cluster") -> Iterator["Cluster"]:
    """A running Klamm with no job, definition or event. It is started once, and emptied after each
    test. `Client()` and the `klamm` command find it by their variables."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in klamm_session_cluster.variables.items():
            patch.setenv(name, value)
        yield klamm_session_cluster
    klamm_session_cluster.reset()
