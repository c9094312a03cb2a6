"""The table of `--each`."""

import csv
import re

import pytest

from klamm.errors import BadInputError
from klamm.files.rows import read_rows

ROWS = [{"LR": "0.10", "NAME": "a b"}, {"LR": "007", "NAME": ""}]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_rows("t.csv")

    return read


@pytest.mark.parametrize("separator", ",;\t|")
def test_cells_stay_as_typed(tmp_path, separator):
    cells = [
        "007",
        "1e-3",
        "0,5",
        " a  b ",
        "$(X)",
        'say "hi"',
        "",
        "a\n\nb",
        "=1+1",
        "é;|",
        "#fff",
    ]
    rows = [{"A": cell, "B": "x", "C": cell} for cell in cells]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["A", "B", "C"], delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
    assert read_rows(str(tmp_path / "t.csv")) == rows


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("LR;NAME\r\n0.10;a b\r\n;\r\n007;\r\n\r\n", "utf-8-sig"),
        ("LR\tNAME\n0.10\ta b\n007\t", "utf-16"),
        ("sep=;\nLR;NAME;;\n0.10;a b;;\n007;;;\n", "utf-8"),
        (",,\n,LR,NAME\n,0.10,a b\n,007,\n", "utf-8"),
        ('LR, NAME\n0.10, "a b"\n007, \n', "utf-8"),
        ('"LR","NAME "\n"0.10","a b"\n"007",""\n', "utf-8"),
    ],
)
def test_a_table_loads_however_it_was_saved(read, text, encoding):
    assert read(text, encoding) == ROWS


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("A\n0,5\n\n1\n", ["0,5", "1"]),
        ('A\n"x,y"\n"z,w"\n"# 1"\n', ["x,y", "z,w", "# 1"]),
        ("A\necho a; echo b\necho c; echo d\n", ["echo a; echo b", "echo c; echo d"]),
        ('A\n"[""a"",""b""]"\n"f(""a""),b"\n"c,d"\n', ['["a","b"]', 'f("a"),b', "c,d"]),
        ("A\nresnet\nvgg\nbert\n", ["resnet", "vgg", "bert"]),
        ("A\nNone\n3\n5\n", ["None", "3", "5"]),
        ("sep=;\nA\nx,1\n", ["x,1"]),
    ],
)
def test_a_table_may_have_one_column(read, text, values):
    assert read(text) == [{"A": value} for value in values]


@pytest.mark.parametrize("header", ["MODEL,BATCH", "model,batch"])
def test_the_first_row_may_have_a_word_above_numbers(read, header):
    rows = read(f"{header}\nresnet,full\nvgg,32\nbert,64\n")
    assert [list(row.values()) for row in rows][:2] == [["resnet", "full"], ["vgg", "32"]]


@pytest.mark.parametrize(
    "title", ["Sweep", "Sweep,", "Sweep, March", "Sweep;;\n;;", "Sweep\nDraft"]
)
@pytest.mark.parametrize("table", ["LR,OPT\n1,sgd\n2,adam", "LR;OPT\n1;sgd\n2;adam"])
def test_a_title_is_never_taken_for_the_header(read, title, table):
    with pytest.raises(BadInputError, match=r"t\.csv:1: .*weep.*' (looks like|is) a title"):
        read(f"{title}\n{table}")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("Sweep\nLR\n1\n2", "t.csv:1: 'Sweep' looks like a title above the header in line 2"),
        ("Sweep\n\nOPT\nsgd", "t.csv:1: 'Sweep' looks like a title above the header in line 3"),
        ("My sweep, 2026\nA,B\nx,y", "t.csv:1: if 'My sweep, 2026' is a title"),
        ("sweep,march\nOPT,LR\nsgd,1\nadam,2", "t.csv:1: 'sweep,march' looks like a title"),
        ("CITY\nParis, France\nRome, Italy", "a row of values, put each value in double quotes"),
        ("# by Ada\nA,B\n1,2", "t.csv:1: '# by Ada' looks like a comment"),
        ("A,B\n1,2\n#3,4", "t.csv:3: '#3,4' looks like a comment"),
        ('A,B\n1,2\n"# slow, too",', "t.csv:3: '\"# slow, too\"' looks like a comment"),
        ("A,A\n1,2", "t.csv:1: A: is given twice"),
        ("learning rate,B\n1,2", "t.csv:1: 'learning rate' cannot name a variable"),
        ("KLAMM_INDEX\n1", "are Klamm's own"),
        ("0.1,1\n0.2,2", "t.csv:1: '0.1,1' is no header"),
        ('A,B\n"1\n1",2\n3', "t.csv:4: '3' has no cell for B"),
        ("A,B\n0,5,2", "t.csv:2: '0,5,2' has 3 cells, and the header has 2"),
        ("A\n0.1,1", "has 2 cells, and the header has 1"),
        (",A\n0,1", "t.csv:2: '0,1' has a value in a column that the header does not name"),
        ("A,B\n1,2\nA,B\n3,4", "t.csv:3: repeats the header"),
        ('A,B\n1,"2\n3,4', "t.csv:2: not valid CSV"),
        ("A\nx\0y\n", "NUL"),
        ("A,B\n", "t.csv: has no rows"),
        ("A\n" + "1\n" * 100_001, "more than the limit of 100000 rows"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line(read, text, error):
    with pytest.raises(BadInputError, match=re.escape(error)):
        read(text)
