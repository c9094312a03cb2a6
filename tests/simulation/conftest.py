import pytest

from klamm.rescheduler.state import table
from klamm.scheduler import state
from klamm.scheduler.state import jobs


@pytest.fixture(autouse=True)
def _few_jobs_count_as_many(monkeypatch):
    """So that the simulations cover the compact forms in which a long queue's jobs are kept."""
    monkeypatch.setattr(table, "_WAITING_AWAKE", 1)
    monkeypatch.setattr(state, "_MANY_JOBS", 2)
    monkeypatch.setattr(jobs, "_SHORT_LAUNCH", 0)
