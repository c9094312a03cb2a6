import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.simulation.rules")

from klamm.testing.starting import uses_containers  # noqa: E402
from tests.support.stores import PASSWORD  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own cluster must be out of the tests' reach.
for name in [name for name in os.environ if name.startswith("KLAMM_")]:
    if not name.startswith("KLAMM_TEST_"):
        del os.environ[name]


@pytest.fixture(scope="session")
def secrets_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / "password").write_text(PASSWORD + "\n")
    (folder / "password").chmod(0o600)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # Two workers start a broker each and divide the integration tests, which mostly wait. A third
    # takes the rest.
    shared = sorted({item.path for item in items if item.path.parent.name == "integration"})
    for item in items:
        group = f"broker-{shared.index(item.path) % 2}" if item.path in shared else "own"
        if "klamm_cluster" in item.fixturenames:
            group = "broker-0"
        item.add_marker(pytest.mark.xdist_group(group))
    # Without a Docker engine there is no image to test. The run's last lines say so.
    if not uses_containers():
        of_image = [item for item in items if item.path.parent.name == "containers"]
        config.hook.pytest_deselected(items=of_image)
        items[:] = [item for item in items if item not in of_image]


def pytest_terminal_summary(terminalreporter):
    if uses_containers():
        from klamm.testing.container_servers import image_of

        images = f"{image_of('kafka')} and {image_of('redis')}"
        terminalreporter.write_line(f"servers: testcontainers, from {images}")
    else:
        terminalreporter.write_line("servers: local processes; the image is not tested")
