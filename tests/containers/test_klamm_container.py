from contextlib import closing

import docker
import pytest

from klamm.testing import KlammContainer
from klamm.testing.container_servers import DEFAULT_IMAGES
from tests.support.engine import COMPOSE, build_image
from tests.support.outsider import Outsider


@pytest.mark.timeout(900)
def test_it_runs_a_producers_job_in_the_projects_image_and_leaves_no_container():
    with KlammContainer(build_image()) as klamm, closing(Outsider(klamm.kafka)) as outsider:
        outsider.submit({"id": "who", "command": "id -u"})
        outsider.expect("finished", job_id="who")
        klamm.client.wait("who")
        assert klamm.client.logs("who") == "10001\n"
        network = klamm.get_wrapped_container().attrs["HostConfig"]["NetworkMode"]
        assert docker.from_env().networks.list(names=[network])
    assert not docker.from_env().networks.list(names=[network])


def test_its_servers_are_those_of_the_compose_file():
    for name, image in DEFAULT_IMAGES.items():
        assert COMPOSE["services"][name]["image"].endswith(f":-{image}}}")
