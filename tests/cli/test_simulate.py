"""`klamm simulate` with tables, and its report."""

import json
from xml.etree import ElementTree

import pytest

from klamm.errors import BadInputError
from klamm.files.tables import read_jobs, read_nodes
from tests.support.command import klamm, klamm_json

NODES = "name,cpu\nonly,4\n"
JOBS = "id,queue,at,duration,cpu\nhog,a,0,100,4\nlate,b,20,50,2\n"


@pytest.fixture
def file(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return str(tmp_path / name)

    return write


def test_an_operator_can_try_a_change_of_quota(file, tmp_path):
    tables = "--nodes", file("nodes.csv", NODES), "--jobs", file("jobs.csv", JOBS)
    outputs = "--report", tmp_path / "report.json", "--plot", tmp_path / "plot.svg"

    def figures(*files):
        played = klamm_json("simulate", *files, *tables, *outputs)
        assert [job["attempts"][-1]["node"] for job in played["jobs"]] == ["only"] * 2
        report = json.loads((tmp_path / "report.json").read_text())
        queues = [
            (q["waits"]["max_s"], q["preemptions"], q["preempted_s"]) for q in report["queues"]
        ]
        return round(report["resources"][0]["utilisation"], 4), queues

    assert figures() == (round(500 / 600, 4), [(0, 0, 0), (80, 0, 0)])
    quota = "cohort: lab, quota: {cpu: {nominal: 2}}, preemption: {reclaim_within_cohort: any}"
    queues = file("queues.yaml", f"- {{name: a, {quota}}}\n- {{name: b, {quota}}}")
    assert figures(queues) == (round(580 / 680, 4), [(0, 1, 20), (0, 0, 0)])
    texts = [element.text for element in ElementTree.parse(tmp_path / "plot.svg").iter()]
    assert {"a", "b", "cpu of pool default: 85% of 4"} <= set(texts)
    assert "1 (20s lost)" in klamm("simulate", queues, *tables).stdout


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "\ufeffID;At;Duration;CPU\r\n"
            "007;2026-03-01 08:00;1h;2\r\n;;;\r\nb;2026-03-01T08:01Z;1m;\r\n",
            "utf-8",
        ),
        ("id\tat\tduration\tcpu\n007\t0\t3600\t2\nb\t1m\t60\t\n", "utf-16"),
        ('sep=,\nid, at, duration, cpu,\n"007", 0, 1h, 2,\nb, 60, 1m,,', "utf-8"),
    ],
)
def test_tables_load_as_spreadsheets_save_them(file, text, encoding):
    steps = read_jobs(file("jobs.csv", text, encoding))
    assert [
        (
            s.command.job.id,
            s.at.total_seconds(),
            s.duration.total_seconds(),
            s.command.job.resources,
        )
        for s in steps
    ] == [("007", 0, 3600, {"cpu": 2}), ("b", 60, 60, {})]


def test_the_columns_of_the_alibaba_trace_are_understood(file):
    (node,) = read_nodes(file("n.csv", "sn,cpu_milli,memory_mib,gpu,model\nn1,96000,1024,8,T4"))
    assert (node.names, node.resources["gpu"], node.labels) == (["n1"], 8, {"model": "T4"})
    columns = (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time"
    )
    (step,) = read_jobs(file("p.csv", f"{columns}\np,500,1,1,250,10,100,40"))
    assert (step.at.seconds, step.duration.seconds) == (10, 60)
    assert step.command.job.resources == {"cpu": 0.5, "memory": 2**20, "gpu": 0.25}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("id,duraton\na,1", "jobs.csv:1: duraton: unknown column; did you mean 'duration'?"),
        ("id,cpu\na,1", "jobs.csv:1: there is no column duration"),
        ("duration,gpu\n1,1\n\n1,1.5", "jobs.csv:4: gpu: must be a fraction of one device"),
        ("id,duration\na,1\na,2", "jobs.csv:3: id: a repeats line 2"),
        ("duration,cpu\n1,0,5", "jobs.csv:2: has 3 cells, which do not match the header"),
        ('id,duration\n"a,1', "jobs.csv:2: not valid CSV"),
        ("duration\n", "jobs.csv: has no rows"),
    ],
)
def test_an_error_names_the_line_the_column_and_the_cause(file, text, error):
    with pytest.raises(BadInputError) as refusal:
        read_jobs(file("jobs.csv", text))
    assert error in str(refusal.value)
