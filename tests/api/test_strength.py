import csv
import json

import numpy as np
import openpyxl
import pytest
from PIL import Image

import flawlens
from flawlens.errors import UsageError

WIDTHS = {f"s{number:02d}.png": 0.2 + 0.02 * number for number in range(12)}
ROWS = [f"{name},{90 - 100 * width + 0.9 * (-1) ** number:g}" for number, (name, width) in enumerate(WIDTHS.items())]


def image(name, width, **more):
    band = {"class": "crack", "width_mean_mm": width, "width_max_mm": 1.0, "length_mm": 30}
    return {"image": name, "verdict": "measured", "bands": [band]} | more


@pytest.fixture
def files(tmp_path):
    """Write results for WIDTHS and further `images`, and a table; gives their paths."""

    def write(rows=ROWS, images=(), heading="image,strength"):
        every = [*(image(*each) for each in WIDTHS.items()), *images]
        (tmp_path / "results.json").write_text(json.dumps({"format_version": 1, "images": every}))
        (tmp_path / "table.csv").write_text("\n".join([heading, *rows]), "utf-8")
        return tmp_path, tmp_path / "table.csv"

    return write


def test_from_images_to_predictions(cli, dark_model, tmp_path):
    (tmp_path / "edges").mkdir()
    for width in range(10, 32, 2):
        pixels = np.full((120, 200), 220, np.uint8)
        pixels[40 : 40 + width] = 30
        Image.fromarray(pixels).save(tmp_path / f"edges/{width}.png")
    book = openpyxl.Workbook()
    for row in [("Image", "Strength (MPa)"), *((width, 80 - width) for width in range(10, 32, 2) if width != 20)]:
        book.active.append(row)
    book.save(tmp_path / "tests.xlsx")
    flawlens.inspect(dark_model, tmp_path / "edges", tmp_path / "results", spacing="0.1mm", report=False)

    status, out, _ = cli("strength", tmp_path / "results", tmp_path / "tests.xlsx", "-o", tmp_path / "fit")

    assert status == 0
    assert "Strength falls as the mean width (mm) grows" in out
    relation = json.loads((tmp_path / "fit/strength.json").read_text())["relation"]
    assert [relation["intercept"], relation["slope"]] == pytest.approx([80, -10])
    *_, last = csv.DictReader((tmp_path / "fit/strength.csv").read_text().splitlines())
    assert (last["image"], last["status"], float(last["predicted"])) == ("20.png", "predicted", 60)
    assert "Strength (MPa) = 80" in (tmp_path / "fit/report.html").read_text("utf-8")


def test_predictions_say_how_far_they_reach(files):
    extra = [image("inside.png", 0.3), image("beyond.png", 0.45), image("far.png", 0.8)]
    inside, beyond, far = flawlens.strength(*files(images=extra)).summary["specimens"][12:]
    assert (inside["status"], beyond["status"], far["predicted"]) == ("predicted", "extrapolated", None)
    assert inside["predicted"] == pytest.approx(60, abs=0.2)
    assert 2 < inside["high"] - inside["predicted"] < beyond["high"] - beyond["predicted"] < 4


def test_without_a_relation_nothing_is_predicted(files, tmp_path):
    rows = [f"{name},{60 + 5 * (-1) ** number + number / 100}" for number, name in enumerate(WIDTHS)]
    result = flawlens.strength(*files(rows, [image("new.png", 0.3)]), tmp_path / "fit")
    assert (result.summary["relation"], result.summary["specimens"][-1]["predicted"]) == (None, None)
    assert "no reliable relation" in result.report.read_text("utf-8")


def test_what_is_not_used_is_named(files, tmp_path, capsys):
    extra = [image("dim.png", 0.3, verdict="review"), image("<b>.png", 0.3, bands=[]), image("monday/a.png", 0.3)]
    result = flawlens.strength(*files([*ROWS, "dim.png,99", "tuesday/a.png,50"], extra), tmp_path / "fit")
    assert result.summary["validation"]["specimens"] == 12
    assert result.summary["unmatched_rows"] == ["row 15 (tuesday/a.png)"]
    assert result.summary["left_out"] == {"dim.png": "marked for review", "<b>.png": "no band found"}
    assert "tuesday/a.png" in capsys.readouterr().err
    assert "&lt;b&gt;.png" in result.report.read_text("utf-8")


def test_images_of_one_specimen_are_pooled_and_a_batch_is_held_out_together(files):
    rows = [f"{row},{group}" for row, group in zip(ROWS, "aabcdefghijk", strict=True)]
    summary = flawlens.strength(
        *files([*rows, "back.png,,B"], [image("back.png", 0.3)], heading="image,strength,group")
    ).summary
    first, second, pooled = summary["specimens"][:3]
    assert (first["images"], first["group"]) == (["s00.png"], second["group"])
    assert (pooled["images"], pooled["measures"]["width_mean_mm"]) == (["s02.png", "back.png"], pytest.approx(0.27))
    assert (summary["validation"]["specimens"], summary["validation"]["folds"]) == (12, 11)


def test_the_parts_of_the_results_and_equal_strengths_are_never_split(files):
    extra = [image("a.png", 0.3, part="7"), image("b.png", 0.32, part="7"), image("again.png", 0.21)]
    summary = flawlens.strength(*files([*ROWS, "a.png,58.5", "again.png,70.9"], extra)).summary
    first, *_, part, again = summary["specimens"]
    assert (part["images"], again["group"], summary["validation"]["groups"]) == (["a.png", "b.png"], first["group"], 13)


def test_a_table_as_a_german_excel_saves_it(files):
    expected = flawlens.strength(*files()).summary["relation"]
    rows = [f"C:\\Fotos\\{name.upper()};{value.replace('.', ',')}" for name, value in (r.split(",") for r in ROWS)]
    assert (
        flawlens.strength(*files(rows, heading="File;Festigkeit"), column="Festigkeit").summary["relation"] == expected
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": ROWS[:7]}, "takes 8"),
        ({"rows": []}, "no rows"),
        ({"rows": [*ROWS, "s00.png,50"]}, "row 14, gives s00.png again"),
        ({"rows": ["s00.png,broke"]}, "row 2, holds 'broke'"),
        ({"rows": ["s00.png,0"]}, "Leave the cell empty"),
        ({"heading": "image,load"}, "--column"),
        ({"rows": ["a,50"], "images": [image("x/a.png", 1), image("y/a.png", 1)]}, "could mean x/a.png, y/a.png"),
        ({"images": [image("a.png", 1, bands=[{"class": "oxide"}])]}, "--class"),
        ({"images": [image("a.png", 1, bands=[{"class": "crack", "width_mean_px": 3}])]}, "mixes millimetres"),
        ({"images": [image("a.png", "wide")]}, "is damaged"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(files, tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        flawlens.strength(*files(**changes), tmp_path / "fit")
    assert not (tmp_path / "fit").exists()


def test_results_of_a_newer_version_are_refused(files):
    results, table = files()
    (results / "results.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="newer"):
        flawlens.strength(results, table)
