import csv
import json
import shutil
import xml.etree.ElementTree as ElementTree

import ezdxf
import numpy as np
import pytest
from PIL import Image

import flawlens
from flawlens.errors import UsageError

BOARDS = {"length": "40 cm", "width": "100 mm"}
WALL = {"width": "1.2 m", "height": "200 mm", "boards": BOARDS, "pattern": {"gradient": "right"}}
NAMES = [f"{'<&' * (number == 3)}{number}.png" for number in range(6)]


def board(number, length=160):
    """On white, with a knot near its left end that grows with the number. Odd ones stand upright."""
    photo = np.full((100, 200), 250, np.uint8)
    photo[30:70, 20 : 20 + length] = 150 + number
    photo[42:58, 30 : 34 + 6 * number] = 30
    return Image.fromarray(np.rot90(photo, number % 2))


@pytest.fixture(scope="module")
def results(tmp_path_factory, dark_model):
    folder = tmp_path_factory.mktemp("boards")
    (photos := folder / "photos").mkdir()
    for number, name in enumerate(NAMES):
        board(number).save(photos / name)
    board(2).save(photos / "again.png")
    board(4, length=120).save(photos / "short.png")
    (photos / "broken.png").write_bytes(b"no picture")
    return flawlens.inspect(dark_model, photos, folder / "results", report=False).folder


def edited(results, folder, change):
    stored = json.loads((shutil.copytree(results, folder) / "results.json").read_bytes())
    for image in stored["images"]:
        change(image)
    (folder / "results.json").write_text(json.dumps(stored))
    return folder


def test_knots_follow_a_gradient(results, tmp_path, cli):
    (tmp_path / "wall.toml").write_text(
        'width = "1.2 m"\nheight = "0.2 m"\npattern.gradient = "right"\n[boards]\nlength = "40cm"\nwidth = "10cm"\n'
        '[[opening]]\nx = "410 mm"\ny = "90 mm"\nwidth = "20 mm"\nheight = "20 mm"\n'
    )
    status, out, err = cli("facade", results, "--wall", tmp_path / "wall.toml", "-o", folder := tmp_path / "out")
    assert (status, "6 boards placed, 0 spare" in out, "3 photos are left out" in err) == (0, True, True)
    rows = list(csv.DictReader((folder / "fitting.csv").open()))
    assert [NAMES.index(row["image"]) // 2 for row in rows] == [0, 1, 2, 0, 1, 2]
    assert [row["cut"] for row in rows] == ["none", "notched", "none"] * 2
    assert [row["cut_outs_mm"] for row in rows[1::3]] == ["20 x 10 at 10, 90", "20 x 10 at 10, 0"]
    # An upright photo has its knot at the bottom, and each knot must end up on the right.
    assert [row["photo_top"] for row in rows] == [("down", "left")[NAMES.index(row["image"]) % 2] for row in rows]
    unused = dict(csv.reader((folder / "unused.csv").open()))
    assert unused["again.png"] == "the same board as 2.png" and "usual length" in unused["short.png"]

    picture = np.asarray(Image.open(folder / "elevation.jpg").convert("L").resize((1200, 200)))
    assert (picture > 230).mean() < 0.001
    knots = (picture < 90).reshape(200, 3, 2, 200).sum((0, 3))
    assert not knots[:, 0].any() and (np.diff(knots[:, 1]) > 0).all()

    labels = [f"{row['place']}{'F' * (row['flipped'] == 'yes')}" for row in rows]
    drawing = ezdxf.readfile(folder / "drawing.dxf")
    assert [text.dxf.text for text in drawing.modelspace().query("TEXT")] == labels and not drawing.audit().errors
    titles = [title.text for title in ElementTree.parse(folder / "drawing.svg").iterfind(".//{*}title")]
    assert titles == [f"{label}: {row['image']}" for label, row in zip(labels, rows, strict=True)]
    assert "<&" not in (folder / "report.html").read_text("utf-8")


def test_upright_boards_follow_a_picture(results, tmp_path):
    logo = Image.new("RGBA", (20, 40))
    logo.paste("black", (0, 0, 10, 20))
    logo.save(tmp_path / "logo.png")
    wall = {"width": "200 mm", "height": "800 mm", "pattern": {"picture": tmp_path / "logo.png"}}
    result = flawlens.facade(results, wall | {"boards": BOARDS | {"direction": "vertical"}})
    knottiest = max(result.fitting, key=lambda row: row["knots_percent"])
    assert (knottiest["image"], knottiest["x_mm"], knottiest["y_mm"]) == ("5.png", 0, 400)
    assert knottiest["knots_percent"] == pytest.approx(100 * 16 * 34 / (160 * 40), rel=0.1)
    assert sorted(result.spare) == ["4.png", "<&3.png"] and result.correlation > 0.9


def test_boxes_serve_as_masks_do(results, tmp_path):
    boxes = edited(results, tmp_path / "boxes", lambda image: image.pop("mask", None))
    shutil.rmtree(boxes / "masks")
    assert flawlens.facade(boxes, WALL).fitting == flawlens.facade(results, WALL).fitting


def test_photos_that_moved_or_changed(results, tmp_path):
    moved = edited(results, tmp_path / "moved", lambda image: image.update(source="elsewhere.png"))
    with pytest.raises(UsageError, match="--images"):
        flawlens.facade(moved, WALL)
    photos = shutil.copytree(results.parent / "photos", tmp_path / "photos")
    assert len(flawlens.facade(moved, WALL, images=photos).fitting) == 6
    board(2).save(photos / "0.png")
    with pytest.raises(UsageError, match=r"0\.png is not the photo that was inspected"):
        flawlens.facade(moved, WALL, images=photos)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"verdict": "reject"}, "holds 0 that can be used.*rejected"),
        ({"verdict": "review"}, "--with-review"),
        ({"part": "one"}, "another view of it: could not be inspected"),
        ({"spacing_mm": [2, 2]}, r"holds 0 that can be used"),
        ({"findings": []}, "No board .* shows flaw"),
    ],
)
def test_unfit_boards(results, tmp_path, fields, message):
    unfit = edited(
        results,
        tmp_path / "unfit",
        lambda image: image.update(part=fields.get("part")) if image["error"] else image.update(fields),
    )
    with pytest.raises(UsageError, match=message):
        flawlens.facade(unfit, WALL)


def test_boards_for_review_and_of_known_size(results, tmp_path):
    doubted = edited(results, tmp_path / "doubted", lambda image: image.update(verdict="review", spacing_mm=[2.5, 2.5]))
    assert " mm" in flawlens.facade(doubted, WALL, with_review=True).left_out["short.png"]


OPENING = {"x": "1 m", "y": "0 m", "width": "1 cm", "height": "1 cm"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"height": "300 mm"}, "Too few boards: The wall takes 9, .* holds 7 that can be used. Inspect 2 more"),
        ({"width": 1.2}, "width is 1.2: write a length in quotes"),
        ({"width": "1,200 mm"}, "with a decimal point"),
        ({"width": "900 m", "height": "900 m"}, "more than 5,000 boards"),
        ({"opening": [OPENING | {"width": "1 m"}]}, r"opening\[1\] reaches beyond"),
        ({"opening": [OPENING, OPENING]}, "overlap"),
        ({"opening": [{"x": "0 m", "y": "0 m", "width": "1.2 m", "height": "0.2 m"}]}, "no room"),
        ({"pattern": {}}, "either a gradient or a picture"),
        ({"pattern": {"picture": "absent.png"}}, "picture cannot be used"),
        ({"boards": BOARDS | {"stager": 0.5}}, "Did you mean stagger"),
    ],
)
def test_bad_walls(results, tmp_path, change, message):
    with pytest.raises(UsageError, match=message):
        flawlens.facade(results, WALL | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_unknown_class(results):
    with pytest.raises(UsageError, match=r"no class 'knot'\. Choose from: flaw"):
        flawlens.facade(results, WALL, classes="knot")


@pytest.mark.parametrize("task", ["classify", "anomaly"])
def test_results_of_a_task_without_knots(results, tmp_path, task):
    stored = json.loads((results / "results.json").read_text("utf-8"))
    (tmp_path / "results.json").write_text(json.dumps(stored | {"task": task}))
    with pytest.raises(UsageError, match="does not say where knots are"):
        flawlens.facade(tmp_path, WALL)
