import json
from collections import Counter
from pathlib import Path

import pytest
from pydantic import ValidationError

from klamm_schemas.forms import problems
from klamm_schemas.reading import read_job
from tests.support.command import klamm
from tests.support.stories import Story, exits

CASES = Path(__file__).with_name("cases")


def cases(name):
    return [pytest.param(case, id=case["name"]) for case in json.loads((CASES / name).read_text())]


@pytest.mark.parametrize("case", cases("kubernetes-jobs.json"))
def test_a_job_ends_as_the_job_controller_ends_it(case):
    runs = {index: exits(*codes) for index, codes in case["exit_codes"].items()}
    job = Story({"command": {"type": "submit", "job": case["manifest"]}, "runs": runs})[
        case["name"]
    ]
    spec = case["manifest"]["spec"]
    is_indexed = spec["completionMode"] == "Indexed"
    actual = {
        "phase": {"succeeded": "Complete", "failed": "Failed"}[job.state],
        "reason": job.reason,
        "completedIndexes": job.completed_indexes,
        "failedIndexes": job.failed_indexes or ("" if "backoffLimitPerIndex" in spec else None),
        "succeeded": job.succeeded,
        "failed": job.failed,
        "attempts": Counter(str(attempt.index) if is_indexed else "*" for attempt in job.attempts),
    }
    assert {name: actual[name] for name in case["observed"]} == case["observed"]


@pytest.mark.parametrize("case", cases("kubernetes-invalid.json"))
def test_what_the_api_server_refuses_is_refused_under_the_same_field(case):
    with pytest.raises(ValidationError) as caught:
        read_job(case["manifest"])
    assert [str(problem).split(": ")[0] for problem in problems(caught.value)] == [case["field"]]


@pytest.mark.parametrize(
    ("name", "expected"), json.loads((CASES / "manifests" / "expected.json").read_text()).items()
)
def test_manifests_as_people_write_them(name, expected):
    exit_code = {"runs": 0, "refused": 2}[expected["expect"]]
    done = klamm("run", "--ignore-image", CASES / "manifests" / name, expect=exit_code)
    assert (f" {expected['field']}: " if exit_code else " succeeded") in done.stderr
