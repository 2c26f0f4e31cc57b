"""Quantities, against tables and against the official client's parser."""

import decimal
import math

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from muster.api.quantity import (
    MAX_AMOUNT,
    QuantityError,
    format_amount,
    parse_millis,
    parse_resources,
)

PROPERTY = settings(max_examples=500, deadline=None, database=None)
SUFFIXES = ["", *"numkMGTPE", *(f"{letter}i" for letter in "KMGTPE"), "e3", "E2", "e-2", "e+1"]
NUMBERS = st.from_regex(r"\+?([0-9]{1,6}(\.[0-9]{0,4})?|\.[0-9]{1,4})", fullmatch=True)


@pytest.mark.parametrize(
    ("value", "millis"),
    [
        ("0", 0),
        ("-0", 0),
        ("1", 1000),
        ("+1", 1000),
        (" 1 ", 1000),
        ("1.", 1000),
        (".5", 500),
        ("500m", 500),
        ("0.1m", 1),
        ("1n", 1),
        ("1500u", 2),
        ("1k", 10**6),
        ("1Ki", 1024_000),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("1e-3", 1),
        ("1e-999999999", 1),
        ("1e999999999", MAX_AMOUNT * 1000),
        ("16Ei", MAX_AMOUNT * 1000),
        (8, 8000),
        (0.1, 100),
        (1e-7, 1),
    ],
)
def test_a_quantity_is_read_in_thousandths_rounded_up(value, millis):
    assert parse_millis(value) == millis


@pytest.mark.parametrize(
    "value",
    [
        *["", ".", "Ki", "1K", "1ki", "1GB", "1 Gi", "1mi", "1e", "1e1.5", "1e3m", "1.2.3"],
        *["NaN", "inf", "0x10", "1_000", "1,5", "1/2", "٣", "9" * 5000, True, math.nan, math.inf],
    ],
)
def test_anything_else_is_refused_with_examples(value):
    with pytest.raises(QuantityError, match=r"is not a quantity.*500m"):
        parse_millis(value)


@pytest.mark.parametrize("value", ["-1", "-1n", -0.5])
def test_a_negative_quantity_is_refused(value):
    with pytest.raises(QuantityError, match="is negative"):
        parse_millis(value)


def test_cpu_is_counted_in_millicores_and_the_rest_in_whole_units():
    stated = {"cpu": "1.5", "memory": "1500m", "pods": 0}
    assert parse_resources(stated) == {"cpu": 1500, "memory": 2, "pods": 0}


def test_an_error_names_the_resource():
    with pytest.raises(QuantityError, match=r"^memory: '1GB'"):
        parse_resources({"cpu": 1, "memory": "1GB"})


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 0, "0"),
        ("cpu", 2000, "2"),
        ("cpu", 5250, "5250m"),
        ("memory", 1536 * 2**20, "1536Mi"),
        ("memory", 500 * 10**6, "500M"),
        ("memory", 1025, "1025"),
        ("hugepages-2Mi", 2**30, "1Gi"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_an_amount_is_written_in_its_usual_form(resource, amount, text):
    assert format_amount(resource, amount) == text


@seed(1)
@PROPERTY
@given(NUMBERS, st.sampled_from(SUFFIXES))
def test_the_official_parser_agrees(number, suffix):
    with decimal.localcontext(prec=60):
        expected = math.ceil(min(parse_quantity(number + suffix), MAX_AMOUNT) * 1000)
    assert parse_millis(number + suffix) == expected


@seed(1)
@PROPERTY
@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(0, 2**30), st.integers(0, 30))
def test_what_is_written_reads_back_exactly(resource, count, shift):
    amount = count << shift
    assert parse_resources({resource: format_amount(resource, amount)}) == {resource: amount}


@seed(1)
@PROPERTY
@given(st.text() | st.text("0123456789+-.eEkKMimn ") | st.floats() | st.integers())
def test_any_input_gives_an_amount_or_a_short_refusal(value):
    try:
        assert 0 <= parse_millis(value) <= MAX_AMOUNT * 1000
    except QuantityError as error:
        assert "\n" not in str(error) and len(str(error)) < 1000
