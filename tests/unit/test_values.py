from datetime import timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from klamm_schemas.durations import format_duration, format_instant, parse_duration, to_ms
from klamm_schemas.index_sets import format_index_set, parse_index_set
from klamm_schemas.quantities import format_milli, parse_quantity, to_milli


@pytest.mark.parametrize(
    ("text", "ms"),
    [("500ms", 500), ("90s", 90_000), ("1h30m", 5_400_000), ("7d", 604_800_000), ("1.5", 1500)],
)
def test_durations(text, ms):
    assert to_ms(parse_duration(text)) == ms


@pytest.mark.parametrize("text", ["", "-1", "5 minutes", "1h30", "1e3", "s", "999999d", "1:30"])
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match=r"not a duration|100 years"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "milli"),
    [("500m", 500), ("2", 2000), ("0.25", 250), ("1Ki", 1_024_000), ("1e3", 10**6), ("1n", 1)],
)
def test_quantities(text, milli):
    assert to_milli(parse_quantity(text)) == milli


@pytest.mark.parametrize("text", ["", "-1", "1GB", "1gi", "1,5", "nan", "1e99", "Gi"])
def test_what_is_not_a_quantity(text):
    with pytest.raises(ValueError, match=r"not a quantity|too large"):
        parse_quantity(text)


def test_instants_always_have_milliseconds():
    assert format_instant(1_767_225_600_000) == "2026-01-01T00:00:00.000Z"


def test_two_neighbours_print_with_a_comma_and_three_as_a_range():
    assert format_index_set([(0, 0), (1, 1), (3, 4), (5, 5), (9, 9)]) == "0,1,3-5,9"


@given(st.integers(0, 10**12))
def test_a_printed_duration_reads_back(ms):
    duration = timedelta(milliseconds=ms)
    assert parse_duration(format_duration(duration)) == duration


@given(st.integers(0, 2**63 * 1000 - 1))
@example(2**63 * 1000 - 1)
def test_a_printed_quantity_reads_back(milli):
    assert to_milli(parse_quantity(format_milli(milli))) == milli


@given(st.sets(st.integers(0, 40), min_size=1))
def test_a_printed_index_set_reads_back(indexes):
    intervals = parse_index_set(format_index_set((i, i) for i in sorted(indexes)))
    assert {i for first, last in intervals for i in range(first, last + 1)} == indexes
