"""The Buildkite source, against a local server, with a script in the place of the agent."""

import secrets
import sys

import pytest

from tests.support.buildkite import TOKEN, local_buildkite
from tests.support.command import write_json
from tests.support.stores import places_of
from tests.support.waiting import wait_until

AGENT = """
import http.client, os
_, _, host, base = os.environ["BUILDKITE_AGENT_ENDPOINT"].split("/")
job, token = os.environ["BUILDKITE_AGENT_ACQUIRE_JOB"], os.environ["BUILDKITE_AGENT_TOKEN"]
server = http.client.HTTPConnection(host)
server.request("PUT", f"/{base}/jobs/{job}/acquire", headers={"Authorization": "Token " + token})
print(os.environ["BUILDKITE_AGENT_TAGS"], token)
raise SystemExit(0 if server.getresponse().status == 200 else 27)
"""


@pytest.fixture(scope="module", autouse=True)
def _executor_with_the_token(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / "buildkite-agent-token").write_text(TOKEN)
    cluster.spawn("executor", secrets_dir=folder)


@pytest.fixture
def buildkite():
    with local_buildkite() as server:
        yield server


@pytest.fixture
def source(cluster, buildkite, tmp_path):
    started, stack = [], secrets.token_hex(4)

    def source(job=None, **settings):
        job = {"command": [sys.executable, "-S", "-c", AGENT], **(job or {})}
        settings = {
            "endpoint": buildkite.url,
            "token": TOKEN,
            "stack": stack,
            "job": write_json(tmp_path / f"job-{len(started)}.json", job),
            "poll": "50ms",
            "check": "100ms",
            **settings,
        }
        own = {f"buildkite_{name}": value for name, value in settings.items()}
        started.append(cluster.spawn("buildkite", **own))
        return started[-1]

    yield source
    for instance in started:
        instance.kill()


def await_polls(buildkite, count=3):
    before = buildkite.calls["scheduled-jobs"]
    wait_until(lambda: buildkite.calls["scheduled-jobs"] >= before + count, "more polls")


def test_each_job_runs_once_through_pages_and_refusals(cluster, buildkite, source, tmp_path):
    # More of other stacks' jobs than a page holds come first.
    others = [buildkite.add(rule) for rule in ("os=mac", "gpu=*", "os=lin*", "arch=arm")]
    jobs = [buildkite.add(*rules) for rules in [(), ("os=linux",), ("os=*", "odd")] * 3]
    buildkite.refusals = {"register": [503], "scheduled-jobs": [429, 429], "batch-reserve": [429]}
    (tmp_path / "token").write_text(TOKEN + "\n")
    source(tags="os=linux", token="", token_file=tmp_path / "token")
    for job in jobs:
        cluster.outsider.expect("finished", job_id=job.id, state="succeeded")
    assert [job.acquisitions for job in jobs] == [1] * 9
    assert [job.reservations for job in others] == [0] * 4
    assert (buildkite.too_soon, any(buildkite.refusals.values())) == ([], False)
    (status,) = cluster.klamm_json("wait", jobs[0].id)["jobs"]
    assert (status["labels"]["buildkite/pipeline"], status["labels"]["buildkite/build"]) == (
        "app",
        "7",
    )
    assert cluster.logs(jobs[0].id) == "os=linux,queue=linux [secret]\n"
    assert places_of(TOKEN, cluster) == set()


def test_the_deduper_absorbs_a_job_that_is_polled_again(cluster, buildkite, source):
    buildkite.forgets_reservations, job = True, buildkite.add()
    source({"queue": "repeats"})
    cluster.outsider.expect("accepted", job_id=job.id)
    source({"queue": "repeats"}, stack="another")
    cluster.outsider.expect("duplicate", job_id=job.id)
    cluster.outsider.send({"type": "apply_queue", "queue": {"name": "repeats"}})
    cluster.outsider.expect("finished", job_id=job.id, state="succeeded")
    assert job.acquisitions == 1


def test_a_paused_queue_starts_nothing_until_it_goes_on(cluster, buildkite, source):
    early = buildkite.add()
    source({"queue": "paused"})
    cluster.outsider.expect("accepted", job_id=early.id)
    buildkite.is_paused = True
    cluster.outsider.expect("suspended", job_id=early.id)
    late = buildkite.add()
    cluster.outsider.send({"type": "apply_queue", "queue": {"name": "paused"}})
    await_polls(buildkite, 10)
    assert (early.acquisitions, late.reservations) == (0, 0)
    buildkite.is_paused = False
    for job in (early, late):
        cluster.outsider.expect("finished", job_id=job.id, state="succeeded")


def test_a_waiting_job_stays_reserved_and_is_cancelled_also_after_a_restart(
    cluster, buildkite, source
):
    low, high = buildkite.add(), buildkite.add(priority=5)
    instance = source({"queue": "never"}, reservation="1s", max_in_flight=1)
    wait_until(lambda: high.reservations > 2, "renewals")
    assert low.reservations == 0
    instance.kill()
    high.outcome = "canceled"
    instance.start()
    cluster.outsider.expect("finished", job_id=high.id, state="cancelled")
    cluster.outsider.expect("accepted", job_id=low.id)
    assert high.reports == []


@pytest.mark.parametrize(
    ("job", "settings", "cause"),
    [
        ({"command": ["no-such-agent"]}, {}, "no-such-agent"),
        ({"resources": {"gpu": 8}}, {"start_timeout": "2s"}, "did not start within 2s"),
    ],
)
def test_a_job_that_could_not_start_is_reported_once(buildkite, source, job, settings, cause):
    build = buildkite.add()
    source(job, **settings)
    wait_until(lambda: build.reports, "the report")
    await_polls(buildkite, 6)
    (report,) = build.reports
    assert report["exit_status"] == -1
    assert cause in report["detail"]


@pytest.mark.parametrize(
    ("job", "settings", "cause"),
    [
        ({}, {"token": "wrong"}, "401: Invalid access token"),
        ({}, {"token": "", "token_file": "/nowhere"}, "TOKEN_FILE: [Errno 2]"),
        ({"completions": 2}, {}, "completions: cannot be set"),
        ({"env": {"BUILDKITE_AGENT_TOKEN": "x"}}, {}, "would be stored in Kafka"),
    ],
)
def test_a_source_that_cannot_work_exits_and_says_why(source, job, settings, cause):
    instance = source(job, **settings)
    assert instance.process.wait(60) != 0
    assert cause in instance.log.read_text()
