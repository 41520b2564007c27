import base64
import csv
import json

import numpy as np
import pytest
from slabs import normal_of, slab

from flawlens.measure import summaries
from flawlens.measure.volumes import measure_volume
from flawlens.report import volume_pictures
from flawlens.report.page import _environment
from flawlens.report.volume import volume_view, write_distribution

CLASSES = ["background", "<b>crack"]


def section(view):
    template = '{% from "volume.html" import volume_section %}{{ volume_section("<i>scan", view) }}'
    return _environment().from_string(template).render(view=json.loads(json.dumps(view, allow_nan=False)))


@pytest.mark.parametrize(
    ("mask", "text"),
    [
        (slab((20, 30, 40), 4, normal_of(10, 0)), "dip 10°, azimuth 0°; spans the scan along x and y."),
        (np.ones((1, 4, 5), np.uint8), "volume 20 px³"),
        (np.zeros((3, 4, 5), np.uint8), "No flaw"),
    ],
)
def test_a_volume_is_described_and_names_stay_text(mask, text):
    page = section(volume_view(mask * np.float32(-3), mask, measure_volume(mask, spacing=None), CLASSES))
    assert text in page and "<b>crack" not in page and "<i>scan" not in page


def test_views_are_bounded_and_still_show_a_single_voxel(monkeypatch):
    monkeypatch.setattr(summaries, "PREVIEW_SIDE", 16)
    monkeypatch.setattr(volume_pictures, "MOST_POINTS", 100)
    mask = slab((50, 60, 70), 3, normal_of(0, 0))
    mask[48, 1, 68] = 1
    measured = measure_volume(mask, spacing=None, block_size=32)
    assert max(measured.preview.shape) <= 16 and measured.preview[-1, 0, -1]
    view = volume_view(mask, mask, measured, CLASSES)
    assert 0 < len(base64.b64decode(view["cloud"]["points"])) <= 4 * 100
    assert [each["at"] for each in view["flaws"][1]["slices"]] == [48, 1, 68]


def test_the_distribution_is_a_table_in_millimetres(tmp_path):
    measured = measure_volume(slab((20, 10, 10), 4, normal_of(0, 0)), spacing=(0.5, 0.5, 0.5))
    write_distribution(tmp_path / "apertures.csv", measured, CLASSES)
    last = list(csv.reader((tmp_path / "apertures.csv").read_text("utf-8-sig").splitlines()))[-1]
    assert [float(cell) for cell in last[1:]] == [2, 25, 50, 100, 100]
