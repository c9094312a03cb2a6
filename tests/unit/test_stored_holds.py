"""Room that attempts were stopped for, or quota was lent for, stays held whatever is restarted."""

from functools import partial

import pytest

from klamm.local.scripted import START_MS, ScriptedDriver
from klamm.local.simulation import Simulation
from klamm.runtime.core import SCHEDULER, Clock
from klamm.scheduler.state.stored_holds import StoredHolds
from klamm_schemas.private.records import HOLD_KEY
from klamm_schemas.topics import PLACEMENTS
from tests.support import stories
from tests.support.stories import Story, nodes, order, queue, submit

LOWER = {"within_queue": "lower_priority"}
STOP_S = 20


class Interrupted(Simulation):
    """Each fault is a time and the name of a method."""

    def __init__(self, faults, scenario):
        super().__init__(scenario)
        self.read_from_ms = START_MS
        self.written = set()
        self.bus.listen(PLACEMENTS, lambda key, _: self.written.add(key.decode()))
        for at_s, name in faults:
            self.timeline.after(1000 * at_s, getattr(self, name))

    def crash(self):
        del self.bus.partitions[SCHEDULER, 0]

    def restore(self):
        self.bus.restore(SCHEDULER, 0)
        self.read_from_ms = self.timeline.now_ms

    def register_again(self):
        for agent in self._agents.values():
            agent._register(agent.generation)
            self._links.wake(agent.address)

    def _settle(self):
        clock = Clock(self.timeline.now_ms, self.read_from_ms, START_MS)
        while self._links.pump() | self.bus.step_all(clock):
            pass


@pytest.fixture
def tell(monkeypatch):
    """Tells a story with faults, in which attempts are slow to stop."""

    def stop(driver, attempt):
        driver._timeline.after(1000 * STOP_S, lambda: driver.end(attempt, "stopped", 143, ""))

    def tell(faults, *steps, **options):
        monkeypatch.setattr(stories, "Simulation", partial(Interrupted, faults))
        return Story(*steps, **options)

    monkeypatch.setattr(ScriptedDriver, "stop", stop)
    return tell


def long(job_id, at, cpu=1, **fields):
    return submit(job_id, at, 10_000, resources={"cpu": cpu}, **fields)


def on(node):
    return {"node_selector": {"kubernetes.io/hostname": node}}


def stored_holds(story):
    return [key for key in story.stored(PLACEMENTS) if key.startswith(HOLD_KEY)]


def preemption(quota, **shape):
    """One CPU is free from the start, and the rival would fit there."""
    return [
        queue("q", cpu=quota, preemption=LOWER),
        long("low", 0, cpu=3, queue="q"),
        long("urgent", 10, queue="q", priority=1, **(shape or {"cpu": 4})),
        long("rival", 12, preemptible=False),
    ]


each_limit = pytest.mark.parametrize("quota", [4, None], ids=["for quota", "for nodes"])


@each_limit
@pytest.mark.parametrize("shape", [{}, {"completions": 4, "gang": True}], ids=["job", "gang"])
@pytest.mark.parametrize(
    ("faults", "start_s"),
    [
        ([(15, "restore")], 30),
        ([(11, "restore"), (15, "restore"), (29, "restore")], 30),
        ([(15, "crash"), (200, "restore")], 200),
        ([(15, "register_again")], 30),
    ],
    ids=["restore", "restores", "outage", "executor"],
)
def test_a_rival_does_not_get_the_room_of_victims(tell, quota, shape, faults, start_s):
    story = tell(faults, *preemption(quota, **shape), nodes=nodes(cpu=4), until=300)
    assert (story.preempted(), set(story.starts("urgent"))) == (["low"], {start_s})
    assert (story.starts("rival"), stored_holds(story)) == ([], [])


@each_limit
def test_the_room_of_a_cancelled_preemptor_is_given_out_after_a_restore(tell, quota):
    steps = [*preemption(quota), order("cancel", "low", at=14), order("cancel", "urgent", at=16)]
    story = tell([(15, "restore")], *steps, nodes=nodes(cpu=4), until=300)
    assert (story.starts("rival"), stored_holds(story)) == ([40 if quota else 16], [])


@each_limit
def test_records_that_the_first_release_has_left_behind_are_deleted(tell, quota, monkeypatch):
    """The release takes over while the victim stops. It starts the job, and deletes no hold."""
    restore, restores = StoredHolds.restore, []

    def all_but_the_release(stored, records):
        restores.append([key for key in records if key.startswith(HOLD_KEY)])
        if len(restores) != 2:
            restore(stored, records)

    monkeypatch.setattr(StoredHolds, "restore", all_but_the_release)
    *steps, _ = preemption(quota)
    steps += [order("cancel", "urgent", at=50), order("cancel", "low", at=50), long("later", 100)]
    story = tell([(15, "restore"), (90, "restore")], *steps, nodes=nodes(cpu=4), until=300)
    assert len(restores[-1]) == 1
    assert (story.starts("later"), stored_holds(story)) == ([100], [])


def loan(*more):
    """The stranger ends long before its timeout, while the lender's quota is away."""
    return [
        queue("q", cpu=2),
        submit("stranger", 0, 100, resources={"cpu": 2}, timeout=3000, **on("n-0")),
        submit("lender", 10, 10, queue="q", resources={"cpu": 2}, **on("n-0")),
        submit("taker", 20, 180, queue="q", timeout=200, **on("other-0")),
        long("rival", 50, **on("n-0")),
        *more,
    ]


LOAN_NODES = nodes(cpu=2) + nodes(name="other", cpu=4)


def test_a_lender_keeps_its_turn_across_a_restore(tell):
    story = tell([(60, "restore")], *loan(), nodes=LOAN_NODES, until=300)
    assert [story.starts(name) for name in ("taker", "lender", "rival")] == [[20], [200], [210]]
    assert stored_holds(story) == []


def test_a_job_that_has_room_costs_no_record_of_a_hold(tell):
    steps = [submit(f"job-{n}", n, 5, queue="q", completions=4, priority=n) for n in range(10)]
    story = tell([], queue("q", cpu=64, preemption=LOWER), *steps)
    assert [story.starts(job.id)[0] for job in story.jobs] == list(range(10))
    assert not [key for key in story.simulation.written if key.startswith(HOLD_KEY)]
