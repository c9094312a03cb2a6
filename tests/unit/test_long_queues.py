"""Jobs that the rescheduler keeps dormant, or has only just restored, miss nothing."""

from klamm.rescheduler.handlers import reconcile
from klamm.rescheduler.state import table
from klamm.runtime.core import RESCHEDULER, Clock
from tests.support.stories import Story, nodes, submit


def test_a_dormant_job_meets_its_deadline(monkeypatch):
    monkeypatch.setattr(table, "_WAITING_AWAKE", 0)
    steps = submit("first", duration=100), submit("a", at=1, active_deadline=10)
    story = Story(*steps, nodes=nodes(cpu=1), until=5)
    assert (
        story["a"].uid not in story.simulation.bus.partitions[RESCHEDULER, 0].core.state.jobs.awake
    )
    assert Story(*steps, nodes=nodes(cpu=1), until=12)["a"].reason == "DeadlineExceeded"


def test_many_restored_jobs_get_their_timers_after_a_short_delay(monkeypatch):
    monkeypatch.setattr(reconcile, "_MANY_REVIEWS", 1)
    steps = submit("first", duration=100), submit("a", at=1, active_deadline=10)
    story = Story(*steps, nodes=nodes(cpu=1), until=5)
    bus, now_ms = story.simulation.bus, story.simulation.timeline.now_ms + 20_000
    bus.restore(RESCHEDULER, 0)
    partition = bus.partitions[RESCHEDULER, 0]
    bus.step(partition, Clock(now_ms, 0, 0))
    assert partition.wake_at_ms == now_ms + 2000
    while bus.step_all(Clock(now_ms + 2000, 0, 0)):
        pass
    assert [event["reason"] for event in story.of_type("finished")] == ["DeadlineExceeded"]
