"""Runs the examples of the README and the guides, as they stand there.

Those of the producer's guide and of the client need only Kafka and a gateway, so they run in
tests/integration.
"""

import json
import re

import pytest

from tests.support.command import klamm
from tests.support.examples import DOCS, example

VALUES_OF_THE_CHART, KEYRING = "how-to/deploy.md", "how-to/secure.md"


def pages_with_jobs_or_queues():
    pages = [str(p.relative_to(DOCS)) for p in DOCS.rglob("*.md") if "```yaml" in p.read_text()]
    return sorted(set(pages) - {VALUES_OF_THE_CHART, KEYRING})


@pytest.mark.parametrize("page", pages_with_jobs_or_queues())
def test_the_jobs_queues_and_scenarios_of_a_page_are_valid(page):
    for block in re.findall(r"```yaml\n(.*?) *```", (DOCS / page).read_text(), re.DOTALL):
        assert klamm("validate", "-", input=block).stdout.startswith("valid"), block


def test_the_readme_runs_a_job_on_a_cluster(shell):
    (shell.folder / "examples").symlink_to(DOCS.parent / "examples")
    printed = shell.run(example("../README.md", "cluster").text)
    assert "hello succeeded" in printed
    assert "4 succeeded, 1 failed" in printed
    assert printed.endswith("Klamm is down.\n")


def test_a_job_is_submitted_with_curl(shell):
    shell.run("klamm up --detach")
    cluster = json.loads(shell.run("klamm ps --json"))
    address = f"KLAMM_GATEWAY={cluster['gateway']} KLAMM_TOKEN=$(cat '{cluster['token_file']}')\n"
    printed = shell.run(address + example("reference/http.md", "submit").text)
    assert json.loads(printed)["type"] == "accepted"


def test_a_pipeline_runs_and_a_schedule_is_applied(shell):
    for page, name in (("pipelines", "etl.yaml"), ("schedules", "nightly.yaml")):
        (shell.folder / name).write_text(example(f"how-to/{page}.md", name).text)
    shell.run("klamm up --detach")
    printed = shell.run(example("how-to/pipelines.md", "run").text)
    assert (
        printed[printed.index("pipeline monday:") :] in (DOCS / "how-to/pipelines.md").read_text()
    )
    assert "schedule nightly paused" in shell.run(example("how-to/schedules.md", "apply").text)


def test_the_tests_of_the_testing_guide_pass(shell):
    for name in ("test_cluster.py", "test_offline.py"):
        (shell.folder / name).write_text(example("how-to/test.md", name).text)
    assert "4 passed" in shell.run("pytest --basetemp temporary")


def test_a_change_of_quota_is_simulated(shell):
    (shell.folder / "examples").symlink_to(DOCS.parent / "examples")
    printed = shell.run(example("how-to/simulate.md", "tables").text)
    assert {"research", "reports"} <= set(printed.split())
    assert "<svg" in (shell.folder / "use.svg").read_text()


def test_a_log_is_replayed(shell):
    (shell.folder / "examples").symlink_to(DOCS.parent / "examples")
    printed = shell.run(example("how-to/simulate.md", "log").text)
    assert {"job-4", "SLOWDOWN"} <= set(printed.split())


def test_a_lab_with_three_teams_is_set_up(shell):
    def run(name):
        return shell.run(example("how-to/teams.md", name).text)

    (shell.folder / "lab.yaml").write_text(example("how-to/teams.md", "lab.yaml").text)
    run("up")
    assert "The budget of speech has 5,000.00 of 5,000.00 cpu-hours left" in run("apply")
    run("tokens")
    listed = run("check").partition("words succeeded")[2]
    assert ("words" in listed, "bob" in listed, "scan" in listed) == (True, True, False)
    assert "clinic (private)" in run("watch")
