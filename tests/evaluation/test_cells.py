import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.evaluation.cells import Cells, choose_cell_thresholds, compare_cells, summarise_cells, touched
from flawlens.findings import Inspection
from flawlens.scan import Scan


@given(st.integers(1, 60), st.integers(1, 60), st.integers(4, 20), st.data())
def test_one_pixel_marks_its_cell(rows, columns, cell, data):
    y, x = data.draw(st.integers(0, rows - 1)), data.draw(st.integers(0, columns - 1))
    mask = np.zeros((rows, columns), np.uint8)
    mask[y, x] = 1
    cells = touched(mask, cell)
    assert cells.shape == (-(-rows // cell), -(-columns // cell))
    assert np.argwhere(cells).tolist() == [[y // cell, x // cell]]


def test_counts_cells_without_the_unlabelled_ones_and_the_data_bar():
    truth, valid, maps = np.zeros((40, 95), np.uint8), np.ones((40, 95), bool), np.zeros((1, 40, 95), np.uint8)
    truth[17:19, 17:19] = truth[0, 94] = truth[38, 60] = 1
    valid[0, 0] = valid[0, 60] = False
    maps[0, :18] = 200
    inspection = Inspection((maps[0] > 127).view(np.uint8), maps, [], [], None)
    score = compare_cells(
        Scan(truth, databar_rows=4), inspection, truth, valid, class_count=2, tolerance=0, cell=18
    ).score
    summary = summarise_cells([score], ("background", "knot"), (0.5,), cell=18)
    assert [summary[key] for key in ("cells", "cells_found", "cells_missed", "false_cells")] == [11, 3, 2, 2]
    assert (summary["cell_recall"], summary["classes"]["knot"]["cell_precision"]) == pytest.approx((0.6, 0.6))


def test_threshold_lies_between_sound_and_flawed_cells():
    truth = np.uint8([[0] * 20 + [1] * 5])
    cells = Cells(np.uint8([np.where(truth, 77, 25)]), truth, truth < 2)
    assert choose_cell_thresholds([cells], 2) == pytest.approx([0.2], abs=0.03)
