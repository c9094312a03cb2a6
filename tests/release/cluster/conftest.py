"""If the release cannot be installed, every test here fails. None is skipped."""

import pytest

from tests.integration.conftest import servers
from tests.release.installation import install_release
from tests.support.deployment import Deployment

__all__ = ["servers"]


@pytest.fixture(scope="session")
def release():
    return install_release()


@pytest.fixture
def deployment(servers, tmp_path):
    """A node that is being replaced must not count as lost, however slow the machine is."""
    keyring = tmp_path / "keyring.yaml"
    with Deployment(servers, tmp_path, keyring_file=keyring, node_timeout="5m") as made:
        yield made
