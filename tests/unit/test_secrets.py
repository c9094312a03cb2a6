import pytest
from hypothesis import given
from hypothesis import strategies as st

from klamm.executor.drivers.common.output import HEAD_BYTES, Output
from klamm.executor.drivers.common.redaction import Redactor
from klamm.executor.secrets import SecretError, Secrets


def redacted(values, pieces):
    redactor = Redactor(values)
    return b"".join(map(redactor.add, pieces)) + redactor.add(b"", final=True)


@given(
    st.lists(st.text("xyz", min_size=1, max_size=5), min_size=1, max_size=3),
    st.lists(st.text("xyz ", max_size=6).map(str.encode), max_size=8),
)
def test_no_value_shows_wherever_the_stream_is_cut(values, pieces):
    shown = redacted(values, pieces)
    assert shown == redacted(values, [b"".join(pieces)])
    assert not any(value.encode() in shown for value in values)


def test_only_what_may_begin_a_value_is_held_back():
    redactor = Redactor(["hunter2", "hunter2.*", ""])
    assert redactor.add(b"a hunt") == b"a "
    assert redactor.add(b"ed hunter2") == b"hunted "
    assert redactor.add(b".* hunter2!") == b"[secret] [secret]!"


def test_the_cap_on_a_log_does_not_split_a_value():
    texts = []
    output = Output(lambda *chunk: texts.append(chunk[2]), capped=True, secrets=["hunter2"])
    output.add("stdout", b"." * (HEAD_BYTES - 6) + b"hunter2" + b"." * HEAD_BYTES)
    output.close()
    assert "hunt" not in "".join(texts)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "red").mkdir()
    files = {"key": b"shared\n", "red/key": b"own\r\n", "red/only": b"x"}
    files |= {"binary": b"\xff", "nul": b"a\0", "large": b"x" * 70_000}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    return Secrets(tmp_path)


def test_a_queues_own_secret_comes_before_the_shared_one(folder):
    assert (folder.read("red", "key"), folder.read("blue", "key")) == ("own", "shared")


@pytest.mark.parametrize(
    ("queue", "name", "cause"),
    [
        ("blue", "only", "has no secret only for queue blue"),
        ("blue", "red", "has no secret red"),
        ("blue", "red/only", "cannot read"),
        ("..", "key", "cannot read"),
        ("blue", "binary", "is not text"),
        ("blue", "nul", "is not text"),
        ("blue", "large", "more than 65536 bytes"),
    ],
)
def test_a_secret_that_cannot_be_given_has_a_cause(folder, queue, name, cause):
    with pytest.raises(SecretError, match=cause):
        folder.read(queue, name)
