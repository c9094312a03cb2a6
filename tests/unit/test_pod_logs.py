"""A pod's log is read again after each break, and may have been rotated meanwhile."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from klamm.executor.drivers.kubernetes.log_cursor import ROTATED, KubeletError, LogCursor
from klamm.gateway.logs import _without_repeats


def log_file(*numbers):
    return b"".join(b"2026-01-01T00:00:%02d.000000000Z line %d\n" % (n, n) for n in numbers)


def text(*numbers):
    return b"".join(b"line %d\n" % n for n in numbers)


def read(*readings, size=1000):
    cursor, found = LogCursor(), b""
    for data in readings:
        cursor.rewind()
        found += b"".join(cursor.fresh(data[at : at + size]) for at in range(0, len(data), size))
    return found


@given(st.lists(st.integers(0, 120), max_size=4), st.integers(1, 50))
def test_breaks_at_any_byte_lose_and_repeat_nothing(breaks, size):
    whole = log_file(1, 2, 3)
    assert read(*(whole[:at] for at in breaks), whole, size=size) == text(1, 2, 3)


def test_a_rotation_that_was_followed_repeats_nothing():
    readings = log_file(1, 2, 3, 4), log_file(3), log_file(3, 4, 5), log_file(3, 4, 5, 6)
    assert read(*readings) == text(1, 2, 3, 4, 5, 6)


def test_a_rotation_during_a_break_is_named():
    assert read(log_file(1, 2), log_file(7), log_file(7, 8)) == text(1, 2) + ROTATED + text(7, 8)


@pytest.mark.parametrize("before", [(), (1, 2)])
def test_the_kubelets_own_error_is_no_output(before):
    cursor, found = LogCursor(), b""
    with pytest.raises(KubeletError, match="failed to try"):  # noqa: PT012
        found += cursor.fresh(log_file(*before) + b"failed to try resolving symlinks in path")
        cursor.fresh(b"")
    assert found == text(*before)


@pytest.mark.parametrize(
    ("readings", "is_complete", "kept"),
    [
        (["a\n", "a\nb\n"], True, ["a\nb\n"]),
        (["a\nb\n", "a\n", "a\nb\nc\n"], True, ["a\nb\nc\n"]),
        (["a\n", "", "z\n"], True, ["a\n", "z\n"]),
        (["a\n", ""], False, ["a\n", ""]),
        (["a" * 300 + "b", "a" * 300 + "z"], True, ["a" * 300 + "b", "a" * 300 + "z"]),
    ],
)
def test_a_later_executors_reading_replaces_only_what_it_covers(readings, is_complete, kept):
    assert re.split(r"\n\[klamm: .*\]\n", _without_repeats(readings, is_complete)) == kept
