"""Go-style durations and RFC 3339 times."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from muster.api.duration import (
    MAX_SECONDS,
    DurationError,
    format_duration,
    format_time,
    parse_duration,
    parse_time,
)

PROPERTY = settings(max_examples=500, deadline=None, database=None)
UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("0s", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("30m1h", 5400),
        ("1.5h", 5400),
        (".5m", 30),
        ("1.s", 1),
        ("1m5ms", 60.005),
        ("2\N{MICRO SIGN}s", 2e-6),
        ("2\N{GREEK SMALL LETTER MU}s", 2e-6),
        (" 5m\n", 300),
        ("2562047h", 2562047 * 3600),
    ],
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["", "5", "00", "s", ".s", "1d", "1H", "-1s", "1h 30m", "1h30", "1e3s", "٣s", "1s" * 99]
)
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(DurationError, match=r"is not a duration.*1h30m"):
        parse_duration(text)


def test_more_than_go_can_hold_is_refused():
    with pytest.raises(DurationError, match="too long"):
        parse_duration("2562048h")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "250ms"), (59.6, "1m"), (90, "1m30s"), (3601, "1h1s"), (86400, "24h")],
)
def test_a_duration_is_written_without_empty_parts(seconds, text):
    assert format_duration(seconds) == text


def test_a_time_is_read_with_its_offset_and_written_in_utc():
    assert parse_time("1970-01-01T00:01:00Z") == 60
    assert format_time(parse_time("2027-01-04T10:00:00+01:00")) == "2027-01-04T09:00:00Z"


@seed(1)
@PROPERTY
@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from([*UNITS])), min_size=1, max_size=6))
def test_the_parts_add_up(parts):
    text = "".join(f"{count}{unit}" for count, unit in parts)
    assert parse_duration(text) == pytest.approx(sum(count * UNITS[unit] for count, unit in parts))


@seed(1)
@PROPERTY
@given(st.integers(0, int(MAX_SECONDS)))
def test_whole_seconds_read_back_exactly(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
    assert parse_time(format_time(seconds)) == seconds


@seed(1)
@PROPERTY
@given(st.text() | st.text("0123456789.+-hmsun "))
def test_any_text_gives_seconds_or_a_short_refusal(text):
    try:
        assert 0 <= parse_duration(text) <= MAX_SECONDS
    except DurationError as error:
        assert "\n" not in str(error) and len(str(error)) < 1000
