"""From flags, files and a command to the jobs that are sent."""

import json
import os
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from klamm.cli.results import print_result
from klamm.cli.submitting.flags import FLAGS
from klamm.cli.submitting.near_names import warn_on_cluster, warn_without_cluster
from klamm.cli.submitting.work import read_work
from klamm.errors import BadInputError, UnavailableError
from klamm_schemas.job import Job
from klamm_schemas.queue import Queue
from klamm_schemas.result import Result

SCRIPT = "#!/bin/sh\necho é\n"
FOLDER = {
    "train.sh": SCRIPT,
    "train.py": "import os, model\r\n",
    "model.py": "",
    "scripts/a.sh": "true",
    "scripts/.env": "KEY=1",
    "scripts/secrets.json": "{}",
    "data.csv": "A,B\n1,2\n3,4\n",
    "big.sh": SCRIPT + "#" * 2**17,
    "half.txt": "x" * 70_000,
    "other-half.txt": "x" * 70_000,
    "binary": "\x7fELF\0",
    "dos.sh": "#!/bin/sh\r\n",
    "secrets.sh": SCRIPT,
    "../outside.sh": SCRIPT,
}
REPEATED = {flag.name for flag in FLAGS if flag.is_repeated}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project" / "scripts").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for name, text in FOLDER.items():
        Path(name).write_bytes(text.encode())
    Path("link.sh").symlink_to("../outside.sh")
    Path("scripts/link").symlink_to("../../outside.sh")


def jobs_of(line, *documents, images="keep"):
    """Takes what follows `klamm submit`, and the contents of its file."""
    before, _, command = f" {line}".partition(" -- ")
    words, flags = shlex.split(before), {}
    for name, value in zip(words[::2], words[1::2], strict=True):
        flags[name] = [*flags.get(name, []), value] if name in REPEATED else value
    Path("jobs.json").write_text(json.dumps(documents))
    files = ["jobs.json"] if documents else None
    return read_work(files, shlex.split(command), flags, images).jobs


def job_of(line, *documents, **options):
    (job,) = jobs_of(line, *documents, **options)
    return job


def test_each_flag_sets_its_field():
    job = job_of(
        "--id 007 --queue q --cpu 0.5 --memory 8Gi --gpu 1 --env A=b=c,d --env B= --label l=1.10 "
        "--timeout 2h --priority -3 --completions 4 --parallelism 2 --retries 1 --image i "
        "--after a --after b --working-dir /w --stall-timeout 5m --on-timeout requeue "
        "--active-deadline 2d --memory-after-oom 32Gi -- echo --cpu 1"
    )
    assert job.as_data() == {
        "id": "007",
        "queue": "q",
        "command": ["echo", "--cpu", "1"],
        "resources": {"cpu": "500m", "memory": "8Gi", "gpu": "1"},
        "env": {"A": "b=c,d", "B": ""},
        "labels": {"l": "1.10"},
        "timeout": "2h",
        "priority": -3,
        "completions": 4,
        "parallelism": 2,
        "backoff_limit_per_index": 1,
        "image": "i",
        "depends_on": ["a", "b"],
        "working_dir": "/w",
        "stall_timeout": "5m",
        "on_timeout": "requeue",
        "active_deadline": "2d",
        "memory_after_oom": {"max": "32Gi"},
    }


@pytest.mark.parametrize(
    ("text", "duration"),
    [("1:30:00", "1h30m"), ("2-12", "2d12h"), ("1-00:30", "1d30m"), ("90", "1m30s")],
)
def test_a_time_may_be_written_as_for_slurm(text, duration):
    assert job_of(f"--timeout {text} -- true").as_data()["timeout"] == duration


def test_flags_merge_with_every_job_of_a_file():
    full = {
        "command": "true",
        "env": {"A": "1", "B": "2"},
        "resources": {"cpu": 2, "memory": "1Gi", "nvidia.com/gpu": 1},
        "limits": {"cpu": 2, "memory": "4Gi"},
        "depends_on": ["a"],
    }
    line = "--env B=3 --cpu 1 --memory 2Gi --gpu 2 --after b"
    first, second = jobs_of(line, full, {"command": "true"})
    assert (first.env, second.env, first.depends_on) == (
        {"A": "1", "B": "3"},
        {"B": "3"},
        ["a", "b"],
    )
    assert first.resources == second.resources == {"cpu": 1, "memory": 2**31, "gpu": 2}
    assert first.limits == {"cpu": 1, "memory": 2**32}


def test_flags_apply_to_a_manifest():
    container = {"name": "c", "image": "i", "resources": {"limits": {"cpu": 1}}}
    pod = {"restartPolicy": "Never", "containers": [container]}
    manifest = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": "a-"},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    }
    job = job_of("--id b --cpu 4 --retries 2 --each data.csv", manifest)
    assert (job.id, job.limits, job.index_count) == ("b", {"cpu": 4}, 2)
    assert (job.backoff_limit, job.backoff_limit_per_index) == (None, 2)


def test_retries_lift_only_the_limits_that_would_cut_them_short(capsys):
    job = {"command": "true", "backoff_limit": 50, "reschedule": {"attempts": 1, "delay": "1s"}}
    data = job_of("--retries 3", job).as_data()
    assert (data["backoff_limit"], data["reschedule"]) == (50, {"delay": "1s"})
    assert "replaces the job's reschedule.attempts of 1" in capsys.readouterr().err


def test_a_table_overrides_the_variables_of_a_file(capsys):
    job = job_of("--each data.csv", {"command": ["echo", "$A"], "env": {"A": "0", "C": "5"}})
    assert (job.each, job.env) == ([{"A": "1", "B": "2"}, {"A": "3", "B": "4"}], {"C": "5"})
    assert "write '$(A)'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("--cpu many", "--cpu: 'many' is not a quantity"),
        ("--gpu 1.5", "--gpu: must be a fraction of one device"),
        ("--memory 512", "--memory: 512 would be 512 bytes; write 512Mi"),
        ("--memory 512m", "--memory: 512m would be 0.512 bytes; write 512Mi"),
        ("--timeout 1:30", "--timeout: '1:30' is ambiguous; write 1m30s or 1h30m"),
        ("--timeout soon", "--timeout: 'soon' is not a duration"),
        ("--retries -1", "--retries: must be at least 0"),
        ("--env A", "--env: write NAME=VALUE, not 'A'"),
        ("--label a=1 --label a=2", "--label: a is given two values"),
        ("--after 'a b'", "--after: 'a b' is not a valid name"),
        ("--id ''", "--id: '' is not a valid name"),
        ("--image ''", "--image: is empty"),
        ("--on-timeout requeue --timeout 1h", "--on-timeout: needs --active-deadline"),
        ("--memory-after-oom 1Gi", "--memory-after-oom: needs --memory"),
        ("--each data.csv --completions 2", "leave out --completions"),
        ("--each data.csv --each data.csv", "--each: takes one table"),
        ("--each data.csv --env A=1", "--each: sets A, which is also set in env"),
        ("--file nothing", "--file: there is no file 'nothing'"),
        ("--file ../outside.sh", "--file: ../outside.sh leads outside the working directory"),
        ("--file binary", "--file: binary is binary"),
        ("--file big.sh", "--file: big.sh is larger than the limit of 128 KiB; if the nodes share"),
        ("--file half.txt --file other-half.txt", "140000 bytes, and the limit is 131072"),
        ("--file train.sh --working-dir .", "--file: would overwrite"),
    ],
)
def test_an_error_names_the_flag(line, error):
    with pytest.raises(BadInputError, match=re.escape(error)):
        jobs_of(f"{line} -- true")


@pytest.mark.parametrize(
    ("line", "documents", "error"),
    [
        ("--id a", [{"command": "x"}] * 2, "--id: names one job, and jobs.json holds several"),
        ("--cpu 1", [{"name": "q"}], "--cpu: jobs.json holds no job"),
        ("--completions 2", [{"command": "x", "matrix": {"A": [1]}}], "--completions: the job's"),
    ],
)
def test_a_flag_that_does_not_suit_the_file_is_refused(line, documents, error):
    with pytest.raises(BadInputError, match=re.escape(error)):
        jobs_of(line, *documents)


def test_a_table_past_the_limit_is_refused():
    Path("t.csv").write_text("A\n" + f"{'x' * 1000}\n" * 1000)
    with pytest.raises(BadInputError, match=r"--each: the job takes .* the limit is 1000000"):
        jobs_of("--each t.csv -- true")


@pytest.mark.parametrize(
    ("files", "command"), [(["train.sh"], "./train.sh"), (["sh", "train.sh"], "sh train.sh")]
)
def test_a_command_without_the_dashes_gets_advice(files, command):
    with pytest.raises(BadInputError, match=re.escape(f"after two dashes: -- {command}")):
        read_work(files, None, {})


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        ("-- ./train.sh data.csv model.py", ["train.sh"]),
        ("-- python3.11 -u -W ignore train.py", ["train.py"]),
        ("-- /opt/env/bin/python -m train", ["train.py"]),
        ("-- python -m cProfile -o model.py train.py", ["train.py"]),
        ("-- bash -euo pipefail scripts/a.sh", ["scripts/a.sh"]),
        ("-- torchrun --nproc-per-node 2 train.py", ["train.py"]),
        ("-- uv run python train.py", ["train.py"]),
        ("-- 'A=1 ./train.sh>model.py 2>&1&&python \"train.py\"'", ["train.py", "train.sh"]),
        ("-- bash -lc 'cd scripts; sh a.sh'", ["scripts/a.sh"]),
        ("-- 'cd /shared && ./train.sh'", []),
        ("-- 'git clone url . && ./train.sh'", []),
        ("-- 'echo true > train.sh; sh train.sh'", []),
        ("-- 'make; ./binary'", []),
        ("-- python -c pass train.py", []),
        ("-- cat train.sh", []),
        ("-- 'echo \"unbalanced'", []),
        (f"-- echo {'x' * 5000}", []),
        ("--working-dir . -- ./big.sh", []),
        (
            "--file scripts --file ./data.csv -- ./train.sh",
            ["data.csv", "scripts/a.sh", "train.sh"],
        ),
        ("--file link.sh --file secrets.sh -- ./link.sh", ["link.sh", "secrets.sh"]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_commands_scripts_are_sent_and_nothing_else(line, sent):
    files = job_of(line).files
    assert sorted(files) == sent
    assert all(text.encode() == Path(name).read_bytes() for name, text in files.items())


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("./big.sh", "larger than the limit of 128 KiB, so it cannot be sent; if the nodes share"),
        ("./binary", "is binary"),
        ("../outside.sh", "leads outside this folder"),
        ("sh link.sh", "leads outside this folder"),
        ("scripts/a.sh", "does not start with #!"),
        ("./dos.sh", "has Windows line endings"),
        ("train.sh", "write ./train.sh"),
        ("sh secrets.sh", "to send it, add --file secrets.sh"),
    ],
)
def test_a_script_that_cannot_be_sent_is_refused_but_a_file_of_jobs_is_only_warned(
    command, error, capsys
):
    with pytest.raises(BadInputError, match=re.escape(error)):
        jobs_of(f"-- {command}")
    assert job_of("", {"command": command}).files == {}
    assert error in capsys.readouterr().err


def test_the_user_is_told_what_is_sent_and_what_is_not(capsys):
    job_of("--file scripts -- python train.py --in=data.csv --out half.txt")
    assert capsys.readouterr().err.splitlines() == [
        "--file leaves out scripts/.env, scripts/link, scripts/secrets.json; "
        "name a file itself to send it",
        "sending train.py with the job",
        "warning: model.py is not sent; if the job reads it, add --file model.py",
        "warning: data.csv is not sent; if the job reads it, add --file data.csv",
    ]
    job_of("-- python missing.py")
    assert "warning: missing.py is not here" in capsys.readouterr().err


def test_a_job_in_a_file_gets_its_script_unless_it_says_where_that_is():
    extras = [{}, {"working_dir": "/shared"}, {"image": "i"}, {"files": {"train.sh": "#!own"}}]
    jobs = jobs_of("", *({"command": "./train.sh"} | extra for extra in extras))
    assert [job.files.get("train.sh") for job in jobs] == [SCRIPT, None, None, "#!own"]


def test_a_file_from_elsewhere_goes_by_its_last_part(tmp_path):
    assert job_of(f"--file {tmp_path}/outside.sh -- true").files == {"outside.sh": SCRIPT}


def test_a_pipe_is_refused_without_being_read():
    os.mkfifo("pipe")
    with pytest.raises(BadInputError, match="pipe is not an ordinary file"):
        jobs_of("--file pipe -- true")


def test_a_run_here_takes_along_only_what_the_folder_lacks(tmp_path):
    assert job_of("--file data.csv -- sh train.sh", images="here").files == {}
    elsewhere = job_of(f"--file {tmp_path}/outside.sh -- sh train.sh", images="here")
    assert sorted(elsewhere.files) == ["outside.sh", "train.sh"]


class Cluster:
    def __init__(self):
        self.asked = []

    def definitions(self, plural):
        self.asked.append(plural)
        return [{"name": name} for name in {"queues": ["research"], "aliases": ["ns.lab"]}[plural]]

    def nodes(self):
        self.asked.append("nodes")
        return [SimpleNamespace(resources={"cpu": "1", "license": "1"})]


@pytest.mark.parametrize(
    ("fields", "asked", "suggested"),
    [
        ({"resources": {"cpu": 1, "gpu": 1}}, [], []),
        ({"queue": "research"}, ["queues"], []),
        ({"queue": "lab", "namespace": "ns"}, ["queues", "aliases"], []),
        ({"queue": "reserch"}, ["queues", "aliases"], ["research"]),
        ({"resources": {"license": 1}}, ["nodes"], []),
        (
            {"resources": {"cpus": 2, "ram": 1, "licence": 1}},
            ["nodes"],
            ["cpu", "memory", "license"],
        ),
    ],
)
def test_the_cluster_is_asked_only_about_unusual_names(fields, asked, suggested, capsys):
    cluster = Cluster()
    warn_on_cluster(cluster, [Job(command="x", **fields)] * 2, [])
    said = capsys.readouterr().err.splitlines()
    assert (cluster.asked, [line.split("'")[1] for line in said]) == (asked, suggested)


def test_without_an_answer_only_near_names_are_doubted(capsys):
    def fail(*_):
        raise UnavailableError

    jobs = [Job(command="x", queue="reserch", resources={"cpus": 2, "tpu": 1})]
    warn_on_cluster(SimpleNamespace(definitions=fail), jobs, [])
    assert re.findall("did you mean '(.*)'", capsys.readouterr().err) == ["cpu"]
    warn_without_cluster(jobs, [Queue(name="research")])
    assert re.findall("did you mean '(.*)'", capsys.readouterr().err) == ["research", "cpu"]


def test_a_duplicate_of_an_earlier_release_or_of_ones_own_submit_claims_no_more(capsys):
    print_result(Result(type="duplicate", job_id="a"), quiet=False)
    assert capsys.readouterr() == (
        "a duplicate\n",
        "a: nothing new was started, since this job exists\n",
    )
    print_result(Result(type="duplicate", job_id="a"), quiet=True, is_repeat=True)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("path", ["/shared/my new project/run", "./my train.sh"])
def test_a_path_with_a_space_is_not_taken_for_a_shell_line(path):
    Path("my train.sh").write_text(SCRIPT)
    assert job_of(f"-- '{path}'").command == [path]


@pytest.mark.parametrize("line", ["/bin/cat data/a", "/opt/run --fast", "/opt/run.sh data/a"])
def test_a_line_that_starts_with_a_path_is_for_a_shell(line):
    assert job_of(f"-- '{line}'").command == line
