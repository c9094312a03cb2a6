import pytest

from tests.support.command import write_json


@pytest.fixture
def file(tmp_path):
    return lambda *jobs: write_json(tmp_path / "jobs.json", jobs)
