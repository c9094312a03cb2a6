"""What the commands print of results, use, progress, specs and logs."""

import csv
import io
from dataclasses import replace

import pytest

from klamm.cli.render.documents import print_yaml
from klamm.cli.render.logs import prefixed
from klamm.cli.render.progress import ProgressDisplay, progress_line
from klamm.cli.render.results import print_results_csv, results_table
from klamm.cli.render.status import status_page
from klamm.files.jobs import read_files
from klamm.gateway.logs import text_of
from klamm_schemas.job import Job
from klamm_schemas.private.leases import AttemptId, LogChunk
from klamm_schemas.status import AttemptUsage, IndexResult, LogPage, Progress
from tests.support.stories import Story, submit


def csv_rows(capsys, *rows):
    print_results_csv([IndexResult(index=n, env=e, result=r) for n, (e, r) in enumerate(rows)])
    return list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "-inf"])
def test_a_formula_is_defused_in_cells_and_in_the_header(capsys, text):
    header, row = csv_rows(capsys, ({text: text}, text))
    assert (header[1], *row[1:]) == (f"'{text}",) * 3


@pytest.mark.parametrize("text", ["-1", "-0.5", "-1e-3", "007", 'a,"b"', "a\rb", "a\nb", "é"])
def test_any_other_cell_is_left_as_it_is(capsys, text):
    assert csv_rows(capsys, ({"A": text}, text + "\n"))[1] == ["0", text, text]


def test_no_variable_takes_the_title_of_another_column(capsys):
    env = {"index": "a", "result": "b", "env.index": "c"}
    assert csv_rows(capsys, (env, None), ({"late": "d"}, "r")) == [
        ["index", "env.env.index", "env.result", "env.index", "late", "result"],
        ["0", "a", "b", "c", "", ""],
        ["1", "", "", "", "d", "r"],
    ]


def test_a_table_of_results_holds_no_escape_sequence():
    shown = results_table([IndexResult(index=0, env={"\x1b[2J": "\x1b[2J"}, result="\x1b[2J")])
    assert (shown.count("\\x1b[2J"), "\x1b" in shown) == (3, False)


@pytest.mark.parametrize(
    "text",
    [
        "007",
        "null",
        "~",
        "",
        "<<",
        " a ",
        "a\n",
        "  a\n\n",
        "a\r\nb",
        "a\x85b\n",
        "a\n\ufeffb",
        "😀",
    ],
)
def test_a_spec_reads_back_as_the_same_job(capsys, tmp_path, text):
    data = {"id": "1.10", "command": "x", "files": {"f": text}, "each": [{text or "A": text}]}
    job = Job.model_validate(data | {"timeout": 90, "resources": {"memory": "1Gi"}})
    print_yaml([job.as_data()])
    (tmp_path / "job.yaml").write_bytes(capsys.readouterr().out.encode())
    assert read_files([str(tmp_path / "job.yaml")]).jobs == [job]


def test_status_puts_the_peak_beside_what_was_asked():
    job = Story(submit("a", resources={"cpu": "500m", "memory": "1Mi"}), until=0)["a"]
    usage = AttemptUsage(cpu_seconds=90, max_memory_bytes=int(1.2 * 2**30))
    page = status_page(replace(job, usage=usage), None)
    assert "memory:    asked 1Mi, peak 1.2Gi\n" in page
    assert "cpu:       asked 0.5, used 1m30s of CPU time\n" in page


def test_a_long_wait_writes_few_lines_of_progress_to_a_file(capsys):
    job, display = Story(submit("a"), until=0)["a"], ProgressDisplay()
    assert progress_line(job) == ""
    for second in range(1, 3601):
        if display.is_due(second):
            moved = replace(
                job, progress=Progress(fraction=second / 3600, message=f"step {second}")
            )
            display.show([progress_line(moved)], second)
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "a: 0% step 1"
    assert 60 <= len(lines) < 100


def test_lines_of_two_indexes_never_run_together():
    def page(index, text, ended=False):
        return LogPage(index=index, number=1, text=text, next=0, more=False, ended=ended)

    pages = [page(0, "a\nhal"), page(1, "b\nno end"), page(0, "f\n"), page(1, "", ended=True)]
    assert "".join(prefixed(pages, is_live=True)) == "[0] a\n[1] b\n[0] half\n[1] no end\n"


def test_the_streams_of_a_chunk_come_apart_and_both_keep_a_notice():
    notice = "\n[klamm: 5 bytes omitted]\n"
    runs = (1, 2, len(notice), 1)
    text = f"Eoé{notice}o"
    chunk = LogChunk(attempt=AttemptId("u", 0, 1), seq=0, stream="stderr", text=text, runs=runs)
    assert text_of(chunk, "stdout") == f"oé{notice}o"
    assert text_of(chunk, "stderr") == f"E{notice}"
    assert text_of(chunk, None) == text
