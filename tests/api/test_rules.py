import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import flawlens
from flawlens.formats.masks import write_image
from flawlens.scan import Scan

RULES = """
views_per_part = 2

[[rule]]
name = "Pores <b>"
max_length = "1 mm"
"""


def spotted(side, grey=20):
    image = np.random.default_rng(0).integers(170, 190, (60, 80), dtype=np.uint8)
    image[20 : 20 + side, 30 : 30 + side] = grey
    return image


def rows(path, *keys):
    return [tuple(row[key] for key in keys) for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())]


@pytest.fixture
def parts(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    views = {"a1": 4, "a2": 0, "b1": 4, "b2": 15, "c1": 4, "d1": 4, "d2": None, "e1": 15, "e2": None}
    for name, side in views.items():
        if side is None:
            (folder / f"{name}.png").write_bytes(b"broken")
        else:
            write_image(folder / f"{name}.png", spotted(side))
    (folder / "groups.csv").write_text("image,group\n" + "".join(f"{name}.png,{name[0]}\n" for name in views))
    (tmp_path / "rules.toml").write_text(RULES)
    return folder


def test_verdicts_reach_every_output(cli, dark_model, parts, tmp_path):
    out = tmp_path / "out"
    status, printed, noted = cli(
        "inspect", dark_model, parts, "-o", out, "--rules", tmp_path / "rules.toml", "--spacing", "0.1mm"
    )
    assert status == 1 and "5 parts (2 reject, 1 accept, 1 review, 1 error)" in printed
    assert "Reject b2.png: Pores <b>: flaw at x=37 y=27 has length" in noted
    assert rows(out / "parts.csv", "part", "verdict", "rule") == [
        ("a", "accept", "Pores <b>"),
        ("b", "reject", "Pores <b>"),
        ("c", "review", "views_per_part"),
        ("d", "error", ""),
        ("e", "reject", "Pores <b>"),
    ]
    assert rows(out / "images.csv", "verdict", "rule")[3] == ("reject", "Pores <b>")
    assert [image for image, breaks in rows(out / "findings.csv", "image", "breaks") if breaks] == ["b2.png", "e1.png"]
    stored = json.loads((out / "results.json").read_text())["rules"]
    assert stored["content"]["rule"] == [{"name": "Pores <b>", "max_length": "1 mm"}]
    page = (out / "report.html").read_text()
    assert stored["hash"] in page and "Pores <b>" not in page


def test_millimetres_need_a_scale_even_on_a_sound_image(cli, dark_model, parts, tmp_path):
    status, _, noted = cli(
        "inspect", dark_model, parts / "a2.png", "-o", tmp_path / "out", "--rules", tmp_path / "rules.toml"
    )
    assert status == 2 and "rule[1].max_length is in mm" in noted and not (tmp_path / "out").exists()


def test_a_blank_image_is_never_accepted(dark_model):
    rules = {"rule": [{"name": "None", "max_count": 0}]}
    (image,) = flawlens.inspect(dark_model, np.full((60, 80), 200, np.uint8), rules=rules).images
    assert (image.verdict, image.rule) == ("review", "image in doubt")


@pytest.mark.parametrize(("grey", "verdict"), [(20, "reject"), (122, "review"), (135, "review"), (165, "accept")])
def test_the_review_band_of_a_mask_lies_on_both_sides_of_the_threshold(dark_model, grey, verdict):
    rules = {"review_scores": [0.2, 0.8], "rule": [{"name": "None", "max_count": 0}]}
    assert flawlens.inspect(dark_model, spotted(8, grey), rules=rules).images[0].verdict == verdict


def test_a_copy_of_a_view_is_no_second_view(dark_model, parts, tmp_path):
    (parts / "a2.png").write_bytes((parts / "a1.png").read_bytes())
    part = flawlens.inspect(dark_model, parts, rules=tmp_path / "rules.toml", spacing="0.1mm").parts[0]
    assert (part["verdict"], part["reason"]) == ("review", "only 1 of its 2 views are here, not counting copies")


@pytest.mark.parametrize(("pattern", "verdict"), [("?1.png", "accept"), ("?l.png", "review")])
def test_a_part_passes_only_if_every_rule_applied_to_one_of_its_views(dark_model, parts, pattern, verdict):
    zone = {"name": "seat", "images": pattern, "unit": "px", "x": [0, 20]}
    rules = [{"name": "Seat", "zone": "seat", "max_count": 0}, {"name": "Few", "images": "*.png", "max_count": 9}]
    part = flawlens.inspect(dark_model, parts, rules={"zone": [zone], "rule": rules}).parts[0]
    assert (part["verdict"], part["rule"]) == (verdict, "Seat; Few" if verdict == "accept" else "Seat")


@pytest.mark.parametrize(("found", "undersized", "warned"), [(2, 0, True), (30, 28, True), (30, 0, False)])
def test_rules_on_a_model_that_missed_most_flaws_come_with_a_warning(dark_model, capsys, found, undersized, warned):
    model = flawlens.load(dark_model)
    validation = {"summary": {"classes": {"flaw": {"flaws": 33, "found": found, "undersized": undersized}}}}
    model = replace(model, card=model.card.model_copy(update={"validation": validation}))
    flawlens.inspect(model, spotted(0), rules={"rule": [{"name": "None", "max_count": 0}]})
    assert (f"only {found - undersized} of 33" in capsys.readouterr().err) == warned


def test_a_part_does_not_pass_without_a_view_that_the_table_lists(dark_model, parts, tmp_path):
    for lost in ("b2.png", "c1.png"):
        (parts / lost).unlink()
    rules = {"rule": [{"name": "Pores", "max_length": "10 px"}]}
    flawlens.inspect(dark_model, parts, tmp_path / "out", rules=rules)
    verdicts = dict(rows(tmp_path / "out/parts.csv", "part", "verdict"))
    assert verdicts == {"a": "accept", "b": "error", "d": "error", "e": "reject"}
    assert ("b2.png", "error", "") in rows(tmp_path / "out/images.csv", "image", "verdict", "findings")


def test_a_blank_frame_of_another_bit_depth_is_for_review(dark_model):
    blank = Scan(np.full((60, 80), 2000, np.uint16), bits=12)
    (image,) = flawlens.inspect(dark_model, blank, rules={"rule": [{"name": "None", "max_count": 0}]}).images
    assert (image.verdict, "blank" in image.reason) == ("review", True)
