import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from porous import drifted, imaged, jumps, specimen

import flawlens
from flawlens.errors import FlawlensError, ImageError
from flawlens.formats.masks import write_image, write_mask
from flawlens.inference import baselines
from flawlens.inference.engine import Engine
from flawlens.inference.porous import inspect_porous
from flawlens.scan import Scan

SPACING = (2e-5, 1e-5, 1e-5)
MASK = specimen((20, 40, 50)).view(np.uint8)
POROSITY = pytest.approx(100 - 100 * MASK.mean())


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_mask_gives_tables_and_a_page(cli, tmp_path):
    write_mask(tmp_path / "<b>.tif", MASK, spacing=SPACING)
    status, printed, _ = cli("pores", tmp_path / "<b>.tif", "-o", tmp_path / "out")
    (row,) = table(tmp_path / "out/pores.csv")
    assert status == 0 and f"{float(row['porosity_percent']):.2f} %" in printed
    assert float(row["porosity_percent"]) == POROSITY and 1 < float(row["tortuosity_z"]) < 1.3
    assert float(table(tmp_path / "out/pore_sizes/<b>.csv")[-1]["cumulative_percent"]) == pytest.approx(100)
    assert np.mean([float(row["porosity_percent"]) for row in table(tmp_path / "out/porosity/<b>.csv")]) == POROSITY
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;.tif" in page and f"{1e6 * float(row['pore_diameter_median_mm']):.3g}"[:2] in page


def test_a_mask_means_the_same_however_it_is_saved(tmp_path):
    expected = flawlens.pores(MASK).rows[0] | {"image": ""}
    for name, write in {"palette": write_mask, "white": lambda path, plane: write_image(path, 255 * plane)}.items():
        (tmp_path / name).mkdir()
        for z, plane in enumerate(MASK):
            write(tmp_path / name / f"{z}.png", plane)
        assert flawlens.pores(tmp_path / name, stack=True).rows[0] | {"image": ""} == expected
        assert np.mean([row["porosity_percent"] for row in flawlens.pores(tmp_path / name).rows]) == POROSITY
    for mask, pore in (MASK > 0, None), (MASK.astype(np.float32), None), (MASK + 1, 1), (MASK == 0, 1):
        assert flawlens.pores(mask, pore=pore).rows[0] | {"image": ""} == expected


def test_a_crop_is_measured_like_a_smaller_mask():
    assert flawlens.pores(MASK, crop="2:12, :30,10:").rows == flawlens.pores(MASK[2:12, :30, 10:]).rows


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (imaged(MASK), {}, "segment it first"),
        (MASK + 1, {}, r"\(1, 2\).*--pore"),
        (MASK, {"crop": "0:5,0:5"}, "Write 0:20,0:40,0:50"),
        (MASK, {"crop": ":,:,40:60"}, "outside"),
    ],
)
def test_doubtful_input_is_refused(mask, options, message, tmp_path):
    with pytest.raises(FlawlensError, match=message):
        flawlens.pores(mask, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_jpeg_mask_and_a_missing_value_are_named(tmp_path):
    Image.fromarray(MASK[0] * 255).save(tmp_path / "mask.jpg")
    with pytest.raises(ImageError, match="JPEG"):
        flawlens.pores(tmp_path / "mask.jpg", pore=0)
    assert "No pixel has the value 7" in flawlens.pores(MASK, pore=7).warnings[0]


def test_past_the_limit_the_rest_is_left_out_with_the_remedy(monkeypatch):
    for module in "measure.pores", "inference.porous":
        monkeypatch.setattr(f"flawlens.{module}.MOST_VOXELS", 1000)
    results = flawlens.pores(MASK)
    assert results.rows[0]["porosity_percent"] == POROSITY and results.rows[0]["tortuosity_x"] is None
    assert "--crop" in results.warnings[0]


@pytest.fixture(scope="module")
def stack():
    return drifted(imaged(specimen()), jumps())


def test_align_writes_the_shared_part_unchanged(cli, tmp_path, stack):
    (tmp_path / "sections").mkdir()
    for z, section in enumerate(stack):
        write_image(tmp_path / f"sections/s{z}.png", section)
    assert cli("align", tmp_path / "sections", "-o", tmp_path / "out", "--spacing", "20x10x10nm")[0] == 0
    volume, rows = flawlens.read(tmp_path / "out/aligned.tif"), table(tmp_path / "out/shifts.csv")
    assert volume.spacing == pytest.approx(SPACING)
    assert np.array_equal(volume, imaged(specimen())[:, 15:102, 15:104])
    assert [[int(row["y_shift_px"]), int(row["x_shift_px"])] for row in rows] == jumps().tolist()
    assert not flawlens.align(volume).drift.shifts.any()


@pytest.mark.parametrize("most_resident", [2**25, 0])
def test_inspect_aligns_and_measures_as_pores_does(cli, tmp_path, stack, monkeypatch, most_resident):
    monkeypatch.setattr("flawlens.api.inspector.MOST_RESIDENT_PIXELS", most_resident)
    write_image(tmp_path / "stack.tif", stack, spacing=SPACING)
    status, printed, _ = cli("inspect", "morphological", tmp_path / "stack.tif", "-o", tmp_path / "out")
    (row,), mask = table(tmp_path / "out/images.csv"), flawlens.read(tmp_path / "out/masks/stack.tif")
    assert status == 0 and "porosity" in printed and row["verdict"] == "measured"
    assert mask.shape == flawlens.read(tmp_path / "out/aligned/stack.tif").shape == (30, 87, 89)
    assert len(table(tmp_path / "out/aligned/stack.csv")) == 30
    assert all(float(row[key]) == value for key, value in flawlens.pores(mask).rows[0].items() if key != "image")
    assert "Geometric tortuosity" in (tmp_path / "out/report.html").read_text()
    assert flawlens.inspect("otsu", stack, align=False).images[0].inspection.mask.shape == stack.shape


def test_a_stack_with_a_lost_section_is_for_review(stack):
    (image,) = flawlens.inspect("otsu", stack[:8] * (np.arange(8) != 3)[:, None, None]).images
    assert image.verdict == "review" and "z = 3, 4" in image.reason


@pytest.fixture(scope="module")
def for_sections(dark_model):
    model = flawlens.load(dark_model)
    card = model.card.model_copy(update={"classes": ("background", "solid"), "spacing_range_mm": (1e-5, 1e-5)})
    return replace(model, card=card)


@pytest.mark.parametrize("most_resident", [2**25, 0])
def test_a_2d_model_takes_a_stack_section_by_section(for_sections, tmp_path, stack, monkeypatch, most_resident):
    monkeypatch.setattr("flawlens.api.inspector.MOST_RESIDENT_PIXELS", most_resident)
    write_image(tmp_path / "stack.tif", stack, spacing=(3e-5, 1e-5, 1e-5))
    (image,) = flawlens.inspect(for_sections, tmp_path / "stack.tif", tmp_path / "out", report=False).images
    aligned, mask = (np.asarray(flawlens.read(tmp_path / f"out/{name}/stack.tif")) for name in ("aligned", "masks"))
    assert np.array_equal(mask, [for_sections.inspect(Scan(section)).mask for section in aligned])
    assert image.verdict == "measured" and image.totals["tortuosity_z"] >= 1


def test_a_2d_model_names_a_blank_section(for_sections, stack):
    doubts = for_sections.inspect(Scan(stack[:4] * (np.arange(4, dtype=np.uint8) != 2)[:, None, None])).doubts
    assert doubts[0].startswith("at z = 2, the image is blank")


def test_sections_far_apart_give_only_the_porosity(for_sections, tmp_path):
    sections = imaged(specimen((60, 70, 70)))[::12]
    (image,) = flawlens.inspect(for_sections, sections, tmp_path / "out").images
    assert image.verdict == "measured" and 0 < image.totals["porosity_percent"] < 100
    assert image.totals["specific_surface_per_px"] is image.totals["tortuosity_x"] is None
    assert "too far apart" in (tmp_path / "out/report.html").read_text()
    assert flawlens.inspect("morphological", sections).images[0].verdict == "review"


def test_a_data_bar_is_no_pore():
    sections = imaged(specimen((6, 70, 80)), shine=0)
    barred = np.pad(sections, [(0, 0), (0, 20), (0, 0)])
    for part in 0, slice(None):
        found = [
            inspect_porous(flawlens.load("otsu"), scan, None, Engine(), align=True)[1].pores.totals["porosity_percent"]
            for scan in (Scan(sections[part]), Scan(barred[part], databar_rows=20))
        ]
        assert found[0] == pytest.approx(found[1], abs=0.3)


def test_the_morphological_method_sees_through_what_fools_otsu(monkeypatch):
    monkeypatch.setattr(baselines, "BLOCK_VOXELS", 60**3)
    truth = specimen((24, 70, 70))
    scan = flawlens.read(imaged(truth, shine=0.75))
    otsu, morphological = (
        np.mean((flawlens.load(name).predict(scan).probabilities[0] > 0) != truth) for name in ("otsu", "morphological")
    )
    assert morphological < 0.1 and morphological < otsu / 2


def test_baselines_refuse_what_they_cannot_segment(stack):
    assert "single section" in flawlens.inspect("morphological", stack[0]).images[0].error
    assert "no contrast" in flawlens.inspect("otsu", np.zeros_like(stack[0])).images[0].error
