"""What `klamm submit` sends along, and what it says of it."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.command import klamm, klamm_json

pytestmark = pytest.mark.slow

SCRIPT = '#!/bin/sh\nprintf %s "$A $(cat data/n.txt)" > "$KLAMM_RESULT_FILE"\n'


@pytest.fixture(autouse=True)
def _in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.sh").write_text(SCRIPT)


def test_a_script_runs_over_a_table_and_a_second_submit_says_that_nothing_ran(klamm_cluster):
    Path("data").mkdir()
    Path("data/n.txt").write_text("sent")
    Path("rows.csv").write_text("A\n007\n0,5\n")
    line = shlex.split("submit --id table --each rows.csv --file data --wait -- ./train.sh")
    assert "sending train.sh" in klamm(*line).stderr
    results = json.loads(klamm("results", "table", "--json").stdout)["results"]
    assert [row["result"] for row in results] == ["007 sent", "0,5 sent"]

    again = klamm(*line).stderr
    finished_at = klamm_cluster.client.summary("table").finished_at
    assert "nothing ran" in again
    assert f"finished (succeeded) at {finished_at}" in again
    assert "klamm rerun table" in again


def test_misspelt_names_are_accepted_with_a_warning(klamm_cluster):
    job = {"queue": "defualt", "command": "true", "resources": {"cpus": 2}}
    done = klamm("submit", "--json", "-", input=json.dumps(job))
    assert [result["type"] for result in json.loads(done.stdout)["results"]] == ["accepted"]
    assert "did you mean 'default'?" in done.stderr
    assert "did you mean 'cpu'?" in done.stderr


def test_a_job_that_was_sent_without_its_script_is_still_a_plain_duplicate(klamm_cluster):
    job = {"id": "as-written", "command": "./train.sh", "suspend": True}
    klamm_cluster.client.submit(job)
    assert klamm("submit", "-", input=json.dumps(job)).stdout == "as-written duplicate\n"


def test_ten_thousand_rows_fit(klamm_cluster):
    rows = (f"{n:08},0.000001,adamw-v2,resnet50,sample-a\n" for n in range(10_000))
    Path("rows.csv").write_text("SEED,RATE,OPTI,NETW,DATA\n" + "".join(rows))
    job = {"id": "wide", "command": 'printf %s "$SEED" > "$KLAMM_RESULT_FILE"'}
    job |= {"completions": 10_000, "indexes": "9999"}
    klamm("submit", "--wait", "--each", "rows.csv", "-", input=json.dumps(job))
    (row,) = klamm_json("results", "wide")["results"]
    assert (row["index"], row["result"]) == (9999, "00009999")
