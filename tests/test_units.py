import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.errors import UsageError
from flawlens.units import format_spacing, parse_spacing, to_millimetres

UNITS = {"nm": 1e-6, "um": 1e-3, "µm": 1e-3, "\u03bcm": 1e-3, "microns": 1e-3, "MM": 1, "cm": 10, "m": 1e3, "in": 25.4}
sizes = st.integers(1, 99_999).map(lambda thousandths: f"{thousandths / 1000:.3f}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8.696um", (0.008696, 0.008696)),
        ("8,696 µm", (0.008696, 0.008696)),
        (" 8.696\N{NO-BREAK SPACE}µm/px ", (0.008696, 0.008696)),
        ("1.2e-5 m per pixel", (0.012, 0.012)),
        ("0.5,0.1,0.2mm", (0.5, 0.1, 0.2)),
        ("5,8,9um", (0.005, 0.008, 0.009)),
        ("0,5mm,100um", (0.5, 0.1)),
        ("500 100 100 um", (0.5, 0.1, 0.1)),
        ("0,5mm × 106 × 106 µm", (0.5, 0.106, 0.106)),
        (0.25, (0.25, 0.25, 0.25)),
        ([1, 0.5], (1.0, 0.5)),
    ],
)
def test_spacing_as_people_write_it(text, expected):
    assert parse_spacing(text, len(expected)) == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("8.696", "no unit"),
        ("1mm x 2", "no unit"),
        ("3 furlongs", "unknown unit"),
        ("3ms", "unknown unit"),
        ("-1mm", "not a length"),
        ("", "not a length"),
        ("0um", "above zero"),
        ("1e999mm", "finite"),
        (math.nan, "finite"),
        ("1,234.5um", "thousands"),
        ("1 200 nm", "thousands"),
        ("1x2x3mm", "3 values, but the image has 2 axes"),
        (["a", "b"], "neither text nor numbers"),
    ],
)
def test_doubtful_spacing_is_refused(value, cause):
    with pytest.raises(UsageError, match=cause):
        parse_spacing(value, 2)


@given(
    st.lists(sizes, min_size=1, max_size=3),
    st.sampled_from(sorted(UNITS)),
    st.sampled_from(["x", " x ", " × ", ";", ", ", " "]),
    st.sampled_from(".,"),
    st.sampled_from(["", " "]),
    st.booleans(),
)
def test_every_spelling_gives_the_same_lengths(numbers, unit, separator, decimal, gap, repeat_unit):
    suffix = gap + unit
    text = (suffix * repeat_unit + separator).join(number.replace(".", decimal) for number in numbers) + suffix
    assert parse_spacing(text, len(numbers)) == pytest.approx([float(n) * UNITS[unit] for n in numbers], rel=1e-12)


@given(st.lists(st.floats(1e-7, 1e3), min_size=2, max_size=3))
def test_formatted_spacing_parses_back(spacing):
    assert parse_spacing(format_spacing(spacing), len(spacing)) == pytest.approx(spacing, rel=1e-5)


@given(st.text("0123456789.,e-+ xµumn;", max_size=14))
def test_any_text_gives_lengths_or_a_message(text):
    try:
        assert all(0 < size < math.inf for size in parse_spacing(text, 2))
    except UsageError as error:
        assert repr(text) in str(error)


def test_what_is_no_length_stays_unknown():
    assert to_millimetres(2, "pixel") is None
    assert to_millimetres(2, "") is None
    assert to_millimetres(2, "Micrometers") == 0.002
