from threading import Event
from types import SimpleNamespace

import pytest

from klamm.cli.commands import status
from klamm.cli.render.status import status_page
from klamm.errors import UnavailableError
from klamm.wording.explain import explanation_page
from tests.support.stories import Story, exits, nodes, order, queue, seconds, submit


def asked(job_id, *steps, at=20, **options):
    story = Story(*steps, order("explain", job_id, at=at), until=at, **options)
    return story.simulation.explanations[0]


def start_of(job_id, *steps, **options):
    start_at = asked(job_id, *steps, **options).estimated_start_at
    return start_at and seconds(start_at)


def timed(job_id, timeout, at=0, cpu=1, **job):
    """Each has a user of its own, and no attempt ends before it is asked about."""
    fields = {"timeout": timeout, "stop_grace": 0, "user": job_id, "resources": {"cpu": cpu}} | job
    return submit(job_id, at=at, duration=timeout or 9999, **fields)


@pytest.fixture(params=["nodes", "quota"])
def on_cpus(request):
    """Gives a job's estimate where that many CPUs are all that there is, as nodes or as quota."""

    def on_cpus(cpus, job_id, *steps, **options):
        if request.param == "nodes":
            return start_of(job_id, *steps, nodes=nodes(cpu=cpus), **options)
        return start_of(job_id, queue("default", cpu=cpus), *steps, **options)

    return on_cpus


def test_a_job_starts_after_what_runs_and_the_jobs_ahead(on_cpus):
    steps = [timed("running", 600), timed("first", 100, at=1), timed("second", None, at=2)]
    assert on_cpus(1, "first", *steps) == 600
    assert on_cpus(1, "second", *steps) == 700
    assert on_cpus(1, "running", *steps) is None
    assert on_cpus(1, "second", *steps, timed("urgent", 50, at=3, priority=1)) == 750


def test_history_counts_before_a_timeout(on_cpus):
    earlier = submit("earlier", duration=100, user="ada")
    steps = [earlier, timed("running", 5000, at=200, user="ada"), timed("next", 10, at=201)]
    assert on_cpus(1, "next", *steps, at=210) == 300


def test_attempts_of_which_nothing_is_known_are_no_basis(on_cpus):
    unknown, known = timed("unknown", None, cpu=3), timed("known", 30)
    assert on_cpus(3, "next", unknown, timed("next", 10, at=1)) is None
    assert on_cpus(4, "next", unknown, known, timed("next", 10, at=1, cpu=2)) is None
    assert on_cpus(4, "next", unknown, known, timed("next", 10, at=1)) == 30
    assert on_cpus(4, "next", unknown, known, timed("next", 10, at=1, cpu=4)) == 40


def test_a_short_job_passes_a_gang_and_a_long_one_does_not(on_cpus):
    steps = [timed("a", 100), timed("b", 500), timed("gang", 50, at=1, gang=True, completions=2)]
    steps += [timed("long", 1000, at=2), timed("short", 60, at=3)]
    assert [on_cpus(2, name, *steps) for name in ("short", "gang", "long")] == [100, 500, 550]


def test_a_sweep_ahead_runs_round_by_round(on_cpus):
    steps = [timed("running", 100, cpu=2), timed("sweep", 30, at=1, completions=6, priority=1)]
    assert on_cpus(2, "next", *steps, timed("next", 30, at=2)) == 190


def test_a_sweep_too_long_to_play_is_extrapolated():
    steps = [timed("running", 100, cpu=2), timed("sweep", 30, 1, completions=10**7, priority=1)]
    start_s = start_of("next", queue("default", cpu=2), *steps, timed("next", 30, at=2))
    assert start_s == pytest.approx(30 * 10**7 / 2, rel=0.001)


def test_a_long_backlog_is_extrapolated(on_cpus):
    backlog = [timed(f"job-{n}", 100, at=n / 100) for n in range(301)]
    assert on_cpus(2, "job-300", *backlog) == pytest.approx(15_000, rel=0.02)


def test_only_the_nodes_that_could_hold_it_count():
    cluster = nodes(cpu=1, labels={"zone": "a"}) + nodes(name="m", cpu=1, labels={"zone": "b"})
    steps = [timed("a", 100, node_selector={"zone": "a"})]
    steps += [timed(f"a-{n}", 100, at=1, node_selector={"zone": "a"}) for n in range(120)]
    steps += [timed(name, 300, at=2, node_selector={"zone": "b"}) for name in ("b", "next")]
    assert start_of("next", *steps, nodes=cluster) == 302


def test_a_queue_below_its_share_does_not_wait_for_anothers_backlog():
    steps = [queue("other"), *(timed(f"job-{n}", 100, at=n) for n in range(5))]
    assert start_of("own", *steps, timed("own", 100, 9, queue="other"), nodes=nodes(cpu=1)) == 100


def test_max_running_jobs_and_strict_fifo():
    steps = [timed("a", 100), timed("b", 200, at=1), timed("c", 10, at=2)]
    assert start_of("c", queue("default", max_running_jobs=1), *steps) == 300
    steps = [timed("a", 100), timed("b", 500), timed("wide", 50, 1, cpu=2), timed("short", 9, 2)]
    assert start_of("short", queue("default", cpu=2, strategy="strict_fifo"), *steps) == 550


def test_quota_that_is_lent_comes_back_when_the_borrower_ends():
    queues = [queue(name, cpu=1, cohort="lab") for name in ("default", "borrower")]
    greedy = timed("greedy", 100, cpu=2, queue="borrower")
    assert start_of("own", *queues, greedy, timed("own", 10, at=1)) == 100


def test_a_job_that_backs_off_has_its_follow_ups_time():
    job = submit("a", runs={0: exits(1)}, backoff_limit=1, reschedule={"delay": 60})
    assert start_of("a", job) == 61


def test_no_estimate_where_time_does_not_help():
    running = timed("running", 100)
    assert start_of("a", running, timed("a", 10, at=1, cpu=65)) is None
    assert start_of("a", running, timed("a", 10, at=1, depends_on=["running"])) is None
    assert start_of("a", queue("default", cpu=1), running, timed("a", 10, at=1, cpu=2)) is None
    assert (
        start_of(
            "a", queue("default", cpu=1), running, timed("a", 10, at=1, node_selector={"a": "b"})
        )
        is None
    )
    held = queue("default", at=2, cpu=1, stop_policy="hold")
    assert start_of("a", running, held, timed("a", 10, at=3)) is None


def test_explain_and_status_say_it():
    steps = [timed("running", 600, cpu=64), timed("next", 10, at=1)]
    explanation, job = asked("next", *steps), Story(*steps, until=20)["next"]
    assert "It is expected to start at about 2026-01-01T00:10:00.000Z." in explanation_page(
        explanation
    )
    start_at = status.estimated_start_at(SimpleNamespace(explain=lambda _: explanation), job)
    (line,) = (x for x in status_page(job, None, start_at).splitlines() if "estimate:" in x)
    assert line.endswith("at 2026-01-01T00:10:00.000Z")


def test_status_does_without_if_explain_fails_or_hangs(monkeypatch):
    monkeypatch.setattr(status, "_ESTIMATE_PATIENCE_S", 0.05)
    job, over = Story(submit("a", queue="missing"))["a"], Event()

    def fail(_):
        raise UnavailableError("no answer")

    def hang(_):
        over.wait(10)
        return SimpleNamespace(estimated_start_at="too late")

    assert status.estimated_start_at(SimpleNamespace(explain=fail), job) is None
    assert status.estimated_start_at(SimpleNamespace(explain=hang), job) is None
    over.set()
    assert "estimate:" not in status_page(job, None, None)
