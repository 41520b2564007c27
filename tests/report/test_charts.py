from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.report import charts
from flawlens.report.page import number


def marks(chart, tag):
    return list(ElementTree.fromstring(chart).iter(tag))


def test_a_logarithmic_axis_spaces_decades_evenly_and_leaves_out_zero():
    chart = charts.line({"loss": ([1, 2, 3, 4], [100, 10, 1, 0])}, x_label="step", y_label="loss", log_y=True)
    points = np.array([point.split() for point in marks(chart, "path")[-1].get("d")[1:-2].split("L")], float)
    assert len(points) == 3
    assert np.diff(points[:, 1]) == pytest.approx([107.5, 107.5], abs=0.2)
    assert {"1", "10", "100"} <= {text.text for text in marks(chart, "text")}


@given(st.lists(st.floats(width=32)), st.booleans())
def test_a_histogram_counts_every_value_that_can_be_drawn(values, log):
    chart = charts.histogram({"pit": values}, x_label="area", y_label="count", log_x=log, colours={})
    drawable = [value for value in values if np.isfinite(value) and (value > 0 or not log)]
    assert sum(int(title.text) for title in marks(chart, "title")) == len(drawable)


def test_thinning_a_curve_keeps_its_peaks():
    curve = np.array([np.arange(100_001), np.zeros(100_001)])
    curve[1, [777, 100_000]] = 5, -3
    thinned = charts.envelope(curve, 100)
    assert thinned.shape[1] <= 102
    assert thinned[:, thinned[1] != 0].T.tolist() == [[777, 5], [100_000, -3]]


def test_names_stay_text():
    chart = charts.bar({"<b>&": 2, "pit": 1}, x_label='"count"', colours={"<b>&": "red", "pit": "blue"})
    assert marks(chart, "text")[0].text == "<b>&"
    assert [float(box.get("width")) for box in marks(chart, "rect")] == [340, 170]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (0.012345, "0.0123"), (1234.5678, "1235"), (1e6, "1\u202f000\u202f000"), (None, "–"), (np.nan, "–")],
)
def test_numbers_for_people(value, text):
    assert number(value) == text
