"""`klamm run` with flags, files and a table, and what it shows of them."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.command import KLAMM, klamm


@pytest.fixture(autouse=True)
def _in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_table_runs_and_leaves_its_results_and_its_usage():
    Path("rows.csv").write_text("A;B\n007;$(A) x \n0,5;\nfail;1\n")
    Path("train.sh").write_text(
        '#!/bin/sh\n[ "$A" != fail ] && printf %s "=$A|$B|$C" > "$KLAMM_RESULT_FILE"\n'
    )
    flags = (
        "--id s --each rows.csv --env C=c --memory 64Mi --file train.sh --results out.csv --json"
    )
    done = klamm("run", *flags.split(), "--", "./train.sh", expect=1)
    (job,) = json.loads(done.stdout)["jobs"]
    assert job["results"] == [
        {"index": 0, "env": {"A": "007", "B": "$(A) x "}, "result": "=007|$(A) x |c"},
        {"index": 1, "env": {"A": "0,5", "B": ""}, "result": "=0,5||c"},
    ]
    assert job["usage"]["max_memory_bytes"] > 0
    assert re.search(r"s: cpu: asked 1, used .*; memory: asked 64Mi, peak \d", done.stderr)
    assert "There is no row for 1 index: 2" in done.stderr
    assert Path("out.csv").read_text().splitlines() == [
        "index,A,B,result",
        "0,007,$(A) x ,'=007|$(A) x |c",
        '1,"0,5",,"\'=0,5||c"',
    ]


def test_the_results_never_overwrite_the_table():
    Path("rows.csv").write_text("A\n1\n")
    done = klamm("run", "--each", "rows.csv", "--results", "./rows.csv", "--", "true", expect=2)
    assert "--results: would overwrite rows.csv" in done.stderr
    assert Path("rows.csv").read_text() == "A\n1\n"


def test_progress_is_shown_while_the_job_runs():
    line = 'echo 0.4 epoch 4 > "$KLAMM_PROGRESS_FILE"; until [ -e go ]; do sleep 0.05; done'
    command = [*KLAMM, "run", "--id", "a", "--timeout", "30s", "--", line]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as run:
        shown = run.stderr.readline()
        Path("go").touch()
        run.communicate()
    assert (shown, run.returncode) == (b"klamm: a: 40% epoch 4\n", 0)
