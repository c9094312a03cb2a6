import gzip
from pathlib import Path

import pytest

from benchmarks import easy
from benchmarks.replay import replay
from benchmarks.schedule import RUNS, figures
from klamm.errors import BadInputError
from klamm.files.scenarios import read_scenario
from klamm.files.swf import LoggedJob, read_log
from klamm.local.report import report_of
from klamm.local.simulation import Simulation

EXAMPLE = Path(__file__).parents[2] / "examples" / "log.swf"


def line(number, submit=0, run=10, allocated=1, requested=-1, limit=-1, status=1, user=7):
    head = f"{number} {submit} -1 {run} {allocated} -1 -1 {requested} {limit} -1 {status} {user}"
    return head + " -1" * 6


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="log.swf"):
        (tmp_path / name).write_text("\n".join(lines))
        return str(tmp_path / name)

    return write


def test_what_a_log_leaves_unknown_and_what_is_left_out(write):
    name = write(
        "; MaxNodes: 2",
        "; MaxProcs: 8",
        line(1, submit=9, run=100, allocated=4, requested=3, limit=60),
        line(1, submit=9, run=40, status=2),
        line(2, submit=5, run="10.0", user=-1) + " ; a comment",
        line(3, run=0),
        line(4, allocated=-1),
    )
    log = read_log(name)
    assert log.jobs == [LoggedJob(2, 5, 10, 1, None, None), LoggedJob(1, 9, 60, 3, 60, 7)]
    notes = []
    scenario = read_scenario([], [], [name], notes.append)
    assert notes == [f"{name}: left out 2 of 4 jobs, which never ran"]
    assert scenario.nodes[0].count == 8
    plain, limited = (step.command.job for step in scenario.steps[1:])
    assert (plain.timeout, plain.user) == (None, None)
    assert (limited.timeout.seconds, limited.user, limited.completions) == (61, "user-7", 3)


def test_a_packed_log_reads_the_same_and_a_cut_one_is_refused(tmp_path):
    packed, data = tmp_path / "log.swf.gz", gzip.compress(EXAMPLE.read_bytes())
    packed.write_bytes(data)
    assert read_log(str(packed)).jobs == read_log(str(EXAMPLE)).jobs
    for broken in (data[:-20], b"plain text"):
        packed.write_bytes(broken)
        with pytest.raises(BadInputError, match="cannot be unpacked"):
            read_log(str(packed))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 0 -1 10", "a job has 18 fields with spaces between them, not 4"),
        (line(2, run="1,5"), "run time: '1,5' is not a number"),
        (line(2, run="nan"), "run time: 'nan' is not a number"),
        (line(2, run=10**12), "run time: 1000000000000 is more than"),
        (line(2, submit=-1), "submit time: must be 0 or more"),
        (line(2, allocated=20_000), "has 20000 processors, and a gang can have at most 10000"),
        (line(1), "job number: 1 repeats line 1"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(write, text, cause):
    with pytest.raises(BadInputError, match=f"log.swf:2: {cause}"):
        read_log(write(line(1), text))


def test_the_nodes_come_from_the_header_only_if_none_are_given(write):
    with pytest.raises(BadInputError, match="neither MaxProcs nor MaxNodes"):
        read_scenario([], [], [write("; MaxProcs: -1", line(1))])
    name = write("; MaxNodes: 3", line(1))
    assert [group.count for group in read_scenario([], [], [name]).nodes] == [3]
    table = write("name,cpu", "big,64", name="nodes.csv")
    assert [group.name for group in read_scenario([], [table], [name]).nodes] == ["big"]


def test_a_table_names_users_and_the_report_has_slowdown(write):
    nodes = write("name,cpu", "n,1", name="nodes.csv")
    rows = ("id,at,duration,user", "long,0,100,ada", "short,40,4,bob")
    scenario = read_scenario([], [nodes], [write(*rows, name="jobs.csv")])
    assert [step.command.job.user for step in scenario.steps[1:]] == ["ada", "bob"]
    simulation = Simulation(scenario)
    simulation.play()
    report = report_of(scenario, simulation.view.statuses_with_resources())
    assert report.mean_slowdown == report.queues[0].mean_slowdown == (1 + (60 + 4) / 10) / 2


@pytest.mark.parametrize("run", RUNS)
def test_the_benchmark_replays_a_log(run):
    jobs = [LoggedJob(1, 0, 600, 6, 900, 1), LoggedJob(2, 10, 300, 8, 600, 2)]
    waits_s, estimates_s = replay(jobs, 8, RUNS[run], explain_every=1)
    assert waits_s == {1: 0, 2: 590}
    assert estimates_s == {2: 891 if RUNS[run].has_limits else None}
    assert figures(jobs, waits_s)["mean_slowdown"] == pytest.approx((1 + 890 / 300) / 2)


def test_easy_goes_by_limits_and_easy_plus_plus_by_the_users_last_runs():
    jobs = [
        LoggedJob(1, 0, 10, 1, 1000, 1),
        LoggedJob(2, 0, 10, 1, 1000, 1),
        LoggedJob(3, 20, 100, 1, 100, 2),
        LoggedJob(4, 21, 50, 2, 50, 3),
        LoggedJob(5, 22, 10, 1, 1000, 1),
    ]
    assert easy.waits_s(jobs, 2, predicts=False) == {1: 0, 2: 0, 3: 0, 4: 99, 5: 148}
    assert easy.waits_s(jobs, 2, predicts=True) == {1: 0, 2: 0, 3: 0, 4: 99, 5: 0}
