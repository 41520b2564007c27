import csv
import json

import numpy as np
import pytest
from scipy import ndimage

from flawlens.api.growth import growth
from flawlens.errors import UsageError
from flawlens.formats.masks import write_mask

GRID = (30, 40, 50)


def results(folder, masks, *, model="a", **fields):
    """A results folder with only what `growth` reads."""
    (folder / "masks").mkdir(parents=True)
    images = []
    for number, mask in enumerate(masks):
        write_mask(folder / f"masks/{number}.tif", mask)
        about = {"image": f"<scan {number}>", "verdict": "measured", "shape": mask.shape, "spacing_mm": [0.5] * 3}
        images.append(about | {"mask": f"masks/{number}.tif"} | fields)
    head = {"format_version": 1, "model_hash": model, "classes": ["background", "crack"]}
    (folder / "results.json").write_text(json.dumps(head | {"settings": {"thresholds": [0.5]}, "images": images}))
    return folder


def load_test():
    first, second, third = np.zeros((3, *GRID), np.uint8)
    first[10:13, 5:30, 2:20] = first[10:13, 5:30, 30:40] = first[25:27, 5:9, 5:9] = 1
    second[10:13, 5:30, 2:26] = second[10:13, 5:30, 30:40] = second[2:4, 5:15, 5:15] = 1
    third[9:14, 5:30, 2:45] = third[2:4, 5:15, 5:11] = third[2:4, 5:15, 13:15] = 1
    return first, second, third


def rough(shift=(0, 0, 0), length=50):
    height = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID[1:]), 3)
    mask = (abs(np.arange(GRID[0])[:, None, None] - 15 - 3 * height / height.std()) < 1.5) & (np.arange(50) < length)
    return ndimage.shift(mask.view(np.uint8), shift, order=0)


def test_cracks_are_followed_as_they_grow_merge_split_and_close(tmp_path, cli):
    folder, output = results(tmp_path / "results", load_test()), tmp_path / "growth"
    assert cli("growth", folder, "-o", output, "--loads", "0,2.5,5", "--load-unit", "kN")[0] == 0
    steps, cracks = (
        list(csv.DictReader((output / f"{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("steps", "cracks")
    )
    assert [(float(row["load"]), float(row["volume_mm3"])) for row in steps] == [
        (load, mask.sum() / 8) for load, mask in zip((0, 2.5, 5), load_test(), strict=True)
    ]
    assert sorted(
        " ".join(row[key] for key in ("step", "crack", "change", "from_cracks")).strip() for row in cracks
    ) == [
        *("1 1 present", "1 2 present", "1 3 present"),
        *("2 1 grown 1", "2 2 unchanged 2", "2 3 closed", "2 4 new"),
        *("3 1 merged 1 2", "3 4 shrunk 4", "3 5 split 4"),
    ]
    page = (output / "report.html").read_text("utf-8")
    assert "&lt;scan 0&gt;" in page and "<scan" not in page and "load (kN)" in page


def test_a_shift_of_the_specimen_is_found_and_allowed_for(tmp_path):
    folders = results(tmp_path / "a", [rough(length=30)]), results(tmp_path / "b", [rough((6, -2, 3))])
    step = (outcome := growth(folders)).steps[1]
    assert [step[name] for name in ("z_shift_px", "y_shift_px", "x_shift_px", "grown", "new")] == [6, -2, 3, 1, 0]
    assert not outcome.warnings and outcome.cracks[1]["volume_change_percent"] > 30
    assert "not aligned" in growth(folders, align=False).warnings[0]


def test_a_crack_that_only_widens_has_not_moved(tmp_path):
    step = growth(results(tmp_path, [rough(), ndimage.binary_dilation(rough(), iterations=3).view(np.uint8)])).steps[1]
    assert [step[f"{axis}_shift_px"] for axis in "xyz"] == [0, 0, 0] and step["found_again_percent"] == 100


@pytest.mark.parametrize("cracked", [(0, 0), (0, 1), (1, 0)])
def test_sound_scans_are_steps_too(tmp_path, cracked):
    outcome = growth(results(tmp_path / "in", [rough() * np.uint8(some) for some in cracked]), tmp_path / "out")
    assert [outcome.steps[1][name] for name in ("closed", "new")] == list(cracked) and outcome.report.exists()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"masks": [np.zeros((30, 40, 51), np.uint8)]}, "same region"),
        ({"masks": [np.zeros((40, 50), np.uint8)]}, "no volume"),
        ({"masks": [np.full(GRID, 9, np.uint8)]}, "no class"),
        ({"masks": []}, "at least two"),
        ({"spacing_mm": [0.6, 0.5, 0.5]}, "--spacing"),
        ({"spacing_mm": None}, "unknown size"),
        ({"model": "b"}, "another model"),
        ({"verdict": "error"}, "step is missing"),
        ({"mask": "masks/lost.tif"}, "cannot be read"),
        ({"shape": "wide"}, "damaged"),
    ],
)
def test_scans_that_do_not_match_are_refused(tmp_path, second, message):
    folders = results(tmp_path / "a", [rough()]), results(tmp_path / "b", **{"masks": [rough()]} | second)
    with pytest.raises(UsageError, match=message):
        growth(folders, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("loads", ["1,2", "1,2,3kN", "1,nan,3", "0,2,5,5"])
def test_loads_are_one_number_per_scan(tmp_path, loads):
    with pytest.raises(UsageError, match="loads"):
        growth(results(tmp_path, load_test()), loads=loads)
