import csv
import hashlib
import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import flawlens
from flawlens.api import batch, inputs, inspector
from flawlens.api.inputs import output_stems
from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.formats.masks import write_image


def plate(width=20):
    """Bright, with one dark rectangle of 10 rows by `width` columns."""
    image = np.random.default_rng(0).integers(170, 190, (60, 80), dtype=np.uint8)
    image[20:30, 40 : 40 + width] = 20
    return image


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(path, image, **options)
    return path


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_results_folder(cli, dark_model, tmp_path):
    image, out = save(tmp_path / "in/sub/Prüfling 1.png", plate()), tmp_path / "out"
    status, printed, _ = cli("inspect", dark_model, tmp_path / "in", "-o", out, "--spacing", "100um", "--probabilities")

    assert (status, printed) == (0, f"1 image (1 measured), 1 finding.\nReport: {out / 'report.html'}\n")
    assert {path.name for path in out.iterdir()} == {
        *("images.csv", "findings.csv", "masks", "probabilities", "results.json", "report.html")
    }
    [row], [finding] = rows(out / "images.csv"), rows(out / "findings.csv")
    assert list(row.values())[:3] == ["sub/Prüfling 1.png", "measured", "flaw"]
    assert list(finding)[:7] == ["image", "class", "score", "x_min", "y_min", "x_max", "y_max"]
    assert list(finding.values())[3:7] == ["40", "20", "60", "30"]
    assert float(finding["area_mm2"]) == float(row["area_mm2"]) == 2
    mask = Image.open(out / "masks/sub/Prüfling 1.png")
    assert mask.mode == "P" and np.array_equal(mask, plate() < 128)
    assert np.array_equal(np.array(Image.open(out / "probabilities/sub/Prüfling 1.png")) > 127, mask)
    results = json.loads((out / "results.json").read_text())
    assert (results["format_version"], results["model_hash"]) == (1, flawlens.load(dark_model).hash)
    assert results["settings"]["thresholds"] == [0.5]
    assert results["images"][0]["file_hash"] == hashlib.sha256(image.read_bytes()).hexdigest()


def test_arrays_need_no_folder(dark_model):
    results = flawlens.inspect(dark_model, [plate(5), plate(0)], spacing=0.5)
    assert [(row["image"], row["area_mm2"]) for row in results.findings] == [("array-0", 12.5)]
    assert np.array_equal(results.images[0].inspection.mask, plate(5) < 128)
    assert (results.images[1].class_name, results.report) == ("background", None)
    assert flawlens.inspect(dark_model, plate(), threshold=0.001).images[0].totals["area_px"] == 60 * 80


def test_bad_images_never_stop_a_batch(cli, dark_model, tmp_path):
    good = save(tmp_path / "good.png", plate())
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:900])
    (tmp_path / "shapeless.raw").write_bytes(bytes(99))
    volume = save(tmp_path / "volume.tif", np.stack([plate()] * 5))
    inputs = [tmp_path / "cut.png", tmp_path / "absent.png", tmp_path / "shapeless.raw", volume, good]
    status, _, messages = cli("inspect", dark_model, *inputs, "-o", tmp_path / "out")

    assert status == 1 and "cut.png" in messages
    table = rows(tmp_path / "out/images.csv")
    assert [row["verdict"] for row in table] == ["error"] * 4 + ["measured"]
    assert all(path.name in row["error"] for path, row in zip(inputs[:4], table, strict=False))
    assert [path.name for path in (tmp_path / "out/masks").iterdir()] == ["good.png"]


def test_a_doubtful_image_goes_to_review(dark_model, tmp_path):
    flawlens.inspect(dark_model, plate() // 16, tmp_path / "out")
    [row] = rows(tmp_path / "out/images.csv")
    assert (row["verdict"], row["class"], row["error"]) == ("review", "flaw", "")
    assert row["reason"] and float(row["score"]) > 0.5


@pytest.mark.parametrize("option", [("--spacing", "wide"), ("--threshold", "50"), ("--export", "yolo")])
def test_a_wrong_option_writes_nothing(cli, dark_model, tmp_path, option):
    image = save(tmp_path / "a.png", plate())
    status, _, message = cli("inspect", dark_model, image, "-o", tmp_path / "out", *option)
    assert status == 2 and option[1] in message
    assert list(tmp_path.iterdir()) == [image]


def test_missing_inputs_and_occupied_outputs_are_refused(dark_model, tmp_path):
    with pytest.raises(UsageError, match="holds no image"):
        flawlens.inspect(dark_model, tmp_path)
    with pytest.raises(UsageError, match="does not exist"):
        flawlens.inspect(dark_model, tmp_path / "typo")
    with pytest.raises(UsageError, match="not an empty folder"):
        flawlens.inspect(dark_model, save(tmp_path / "a.png", plate()), tmp_path)


def test_known_and_unknown_spacing_keep_their_own_columns(dark_model, tmp_path):
    save(tmp_path / "in/1.png", plate())
    save(tmp_path / "in/2.png", plate(), spacing=(0.1, 0.2))
    flawlens.inspect(dark_model, tmp_path / "in", tmp_path / "out")
    for table in ("images.csv", "findings.csv"):
        areas = [
            [row[key] and float(row[key]) for key in ("area_px", "area_mm2")] for row in rows(tmp_path / "out" / table)
        ]
        assert areas == [[200, ""], ["", 4]]


def test_equal_names_keep_their_own_rows_and_masks(dark_model, tmp_path):
    names = ["a/1.png", "a/1.tif", "a/=2.png", "b/1.png"]
    paths = [save(tmp_path / name, plate(width)) for width, name in enumerate(names, start=1)]
    flawlens.inspect(dark_model, [tmp_path / "a", tmp_path / "b", paths[1]], tmp_path / "out")
    table = rows(tmp_path / "out/images.csv")
    assert [row["image"] for row in table] == [paths[0].as_posix(), "1.tif", "./=2.png", paths[3].as_posix()]
    assert [np.sum(Image.open(tmp_path / "out" / row["mask"])) for row in table] == [10, 20, 30, 40]


@given(st.lists(st.from_regex(r"([aA]/)?(a|A|ü|u\u0308)(\.png|\.PNG|\.tif|-2){0,3}", fullmatch=True)))
def test_output_stems_differ_on_every_disk(names):
    stems = output_stems(names)
    assert len({stem.lower().replace("u\u0308", "ü") for stem in stems}) == len(names)


def test_a_series_beside_a_picture_is_named_after_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "find_images", lambda folder: [folder, folder / "photo.png"])
    jobs = inputs.gather(tmp_path, flawlens.read, stack=False)
    assert [job.file_name for job in jobs] == [tmp_path.name, "photo.png"]


def test_masks_and_earlier_results_are_not_inspected(dark_model, tmp_path):
    for name in ("images/a.png", "masks/a.png"):
        save(tmp_path / name, plate())
    flawlens.inspect(dark_model, tmp_path, tmp_path / "first", report=False)
    assert [image.name for image in flawlens.inspect(dark_model, tmp_path).images] == ["images/a.png"]


def test_a_part_takes_the_worst_verdict_of_its_views(dark_model, tmp_path):
    for name in "abcd":
        save(tmp_path / f"in/images/{name}.png", plate())
    (tmp_path / "in/images/d.png").write_bytes(b"")
    (tmp_path / "in/groups.csv").write_text("image,group\nimages/a.png,P1\nb.png,P1\nc.png,P2\nd.png,P2\n")
    flawlens.inspect(dark_model, tmp_path / "in/images", tmp_path / "out")
    parts = [(row["part"], row["verdict"], row["findings"]) for row in rows(tmp_path / "out/parts.csv")]
    assert parts == [("P1", "measured", "2"), ("P2", "error", "1")]


def test_a_band_gets_its_measures_and_profile(dark_model, tmp_path):
    image = plate(0)
    image[20:30] = 20
    flawlens.inspect(dark_model, save(tmp_path / "edge.png", image), tmp_path / "out", spacing=0.1)
    [band], profile = rows(tmp_path / "out/bands.csv"), rows(tmp_path / "out/profiles/edge.csv")
    assert (band["class"], float(band["width_mean_mm"])) == ("flaw", pytest.approx(1))
    assert [float(point["width_mm"]) for point in profile] == pytest.approx([1] * 80)
    [stored] = json.loads((tmp_path / "out/results.json").read_text())["images"][0]["bands"]
    assert (stored["class"], stored["width_max_mm"]) == ("flaw", pytest.approx(1))


@pytest.mark.parametrize("kind", ["coco", "labelme"])
def test_an_export_is_a_data_set_with_the_same_masks(dark_model, tmp_path, kind):
    flawlens.inspect(dark_model, [save(tmp_path / "a.png", plate(7)), plate(0)], tmp_path / "out", export=kind)
    masks = [sample.read_mask()[0] for sample in open_dataset(tmp_path / "out" / kind).samples]
    assert np.array_equal(masks, [plate(7) < 128, plate(0) < 128])


@pytest.mark.parametrize(("large_pixels", "most_held"), [(10**9, batch.WORKERS + 1), (10, 1)])
def test_only_a_few_images_are_held_at_once(dark_model, tmp_path, monkeypatch, large_pixels, most_held):
    read, add, held = flawlens.formats.read, batch.ResultsFolder.add, []
    monkeypatch.setattr(inspector, "MOST_RESIDENT_PIXELS", large_pixels)
    monkeypatch.setattr(flawlens.formats, "read", lambda *given, **options: held.append(1) or read(*given, **options))
    monkeypatch.setattr(batch.ResultsFolder, "add", lambda *given: held.append(-1) or add(*given))
    results = flawlens.inspect(dark_model, [plate(width) for width in range(1, 21)], tmp_path / "out", report=False)
    assert [row["area_px"] for row in results.findings] == list(range(10, 210, 10))
    assert np.cumsum(held).max() <= most_held


def test_an_interruption_leaves_no_results_and_no_threads(dark_model, tmp_path):
    model, calls, threads = flawlens.load(dark_model), iter(range(3)), threading.active_count()

    def interrupted(image):
        if next(calls, None) == 2:
            raise KeyboardInterrupt
        return model.predictor(image)

    with pytest.raises(KeyboardInterrupt):
        flawlens.inspect(replace(model, predictor=interrupted), [plate()] * 9, tmp_path / "out")
    assert ((tmp_path / "out").exists(), threading.active_count()) == (False, threads)


def test_a_data_bar_is_not_inspected(dark_model):
    image = plate()
    image[50:] = 0
    [result] = flawlens.inspect(dark_model, flawlens.Scan(image, databar_rows=10)).images
    assert (result.totals["findings"], result.totals["area_percent"]) == (1, 5)


def test_masks_and_maps_carry_the_pixel_size(dark_model, tmp_path):
    flawlens.inspect(dark_model, plate(), tmp_path / "out", spacing="8.696um", probabilities=True)
    for folder in ("masks", "probabilities"):
        assert flawlens.read(tmp_path / "out" / folder / "array-0.png").spacing == (0.008696, 0.008696)
