import json
import re
from pathlib import Path

import pytest

from klamm.errors import BadInputError
from klamm.files.jobs import read_files

JOB = "id: 007\ncommand: [echo, é]\nenv: {A: 1.10, B: true, C: no, D: 0x1F, E: 2026-01-01}\n"
ENV = {"A": "1.10", "B": "true", "C": "no", "D": "0x1F", "E": "2026-01-01"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="f.yaml"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_files([name])

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_loads_however_it_was_saved_and_values_stay_as_typed(read, encoding, newline):
    (job,) = read(JOB.replace("\n", newline).encode(encoding)).jobs
    assert (job.id, job.command, job.env) == ("007", ["echo", "é"], ENV)


def test_json_numbers_stay_as_typed(read):
    (job,) = read('{"id": 1.10, "command": "x", "env": {"A": 1e3, "B": false, "C": 3}}').jobs
    assert (job.id, job.env) == ("1.10", {"A": "1e3", "B": "false", "C": "3"})


@pytest.mark.parametrize(
    "text",
    [
        "- {id: a, command: x}\n- {id: b, command: x}",
        "---\nid: a\ncommand: x\n---\n# nothing\n---\nid: b\ncommand: x\n...\n",
        '{"id": "a", "command": "x"}\n\n{"id": "b", "command": "x"}\n',
        '[\n\t{"id": "a", "command": "x"},\n\t{"id": "b", "command": "x"}\n]',
        "- &base {id: a, command: x}\n- {<<: *base, id: b}",
        '{"type": "submit", "job": {"id": "a", "command": "x"}}\n{"id": "b", "command": "x"}',
    ],
)
def test_a_file_may_hold_several_jobs(read, text):
    assert [(job.id, job.command) for job in read(text).jobs] == [("a", "x"), ("b", "x")]


def test_queues_are_told_from_jobs_and_missing_ids_are_made_up(read):
    contents = read(
        "- {name: q, quota: {nvidia.com/gpu: {nominal: 2}}}\n- command: x\n- command: x"
    )
    assert [list(queue.quota) for queue in contents.definitions] == [["gpu"]]
    assert len({job.id for job in contents.jobs}) == 2


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("id: a\ncomand: x", "f.yaml:2: comand: unknown field; did you mean 'command'?"),
        ("name: a\ncommand: x", "f.yaml:1: name: unknown field; did you mean 'id'?"),
        ("name: q\nqouta: {}", "f.yaml:2: qouta: unknown field; did you mean 'quota'?"),
        ("- command: x\n- command: x\n  timeout: soon", "f.yaml:3: [1].timeout: 'soon' is not a"),
        ("command: x\nresources:\n  memory: 1GB", "f.yaml:3: resources.memory: '1GB' is not a"),
        ("command: x\ncompletions: -1", "f.yaml:2: completions: must be at least 0"),
        ("command: x\ncompletions: 1.5", "completions: must be a whole number, not '1.5'"),
        ('{"command": "x", "priority": true}', "priority: must be a whole number"),
        ('{\n\t"command": "x",\n\t"priority": "high"\n}', "f.yaml:3: priority: must be"),
        ("id:\ncommand: x", "f.yaml:1: id: has no value"),
        ("id:\u00a0a\ncommand: x", "line 1 has a no-break space"),
        ("id: a", "command: is required"),
        ("command: []", "command: is empty"),
        ("id: ../a\ncommand: x", "id: '../a' is not a valid name"),
        ('command: "a\\0b"', "command: holds a NUL"),
        ("command: x\nenv: {A: }", "env.A: has no value"),
        ("command: x\nenv: {A=B: c}", "cannot name an environment variable"),
        ("command: x\nreschedule: {delay: 1s}", "f.yaml:2: reschedule: has no limit"),
        ("command: x\ncompletions: 2\nmatrix: {A: [1]}", "matrix: sets the number of indexes"),
        ("command: x\nsuccess_policy: [{succeeded_indexes: 1}]", "has only 1 indexes"),
        ("name: q\nquota: {cpu: 4}", "quota.cpu: must be a mapping; write {nominal: 4}"),
        ("name: lab\nparent: org", "parent: belongs to a cohort; add `type: cohort`"),
        ("command: x\ngang_label: zone", "gang_label: needs gang: true"),
        ("command: x\ncommand: y", "f.yaml:2: command is given twice"),
        ('{"command": "x", "command": "y"}', "command is given twice"),
        ("- {id: a, command: x}\n- {id: a, command: y}", "f.yaml:2: [1].id: a is also the id"),
        ("command: x\nenv:\n\tA: b", "f.yaml:3: not valid YAML"),
        ("command: ! grep x", "reads as a YAML tag"),
        ("command: \x07", "control character"),
        ("echo hello", "must be a job or a queue"),
        ("# nothing", "f.yaml: is empty"),
        ("[" * 50 + "]" * 50, "levels deep"),
        (json.dumps({"command": "x" * 300_000}), "the job is too large"),
        (b"id: a\ncommand: caf\xe9", "f.yaml:2: byte 0xe9 is not valid text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_the_file_the_line_the_field_and_the_cause(read, text, error):
    with pytest.raises(BadInputError, match=re.escape(error)):
        read(text)


def test_broken_json_is_reported_as_json(read):
    with pytest.raises(BadInputError, match=r"f\.jsonl:2: not valid JSON"):
        read('{"command": "x"}\n{"command": "y"', "f.jsonl")


def test_the_faults_of_all_files_are_reported_together(tmp_path):
    with pytest.raises(BadInputError) as caught:
        read_files([str(tmp_path), str(tmp_path / "missing")])
    assert [line.split(": ")[1] for line in str(caught.value).splitlines()] == [
        "Is a directory",
        "No such file or directory",
    ]
