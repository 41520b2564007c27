import json

import numpy as np
import pytest

import flawlens
from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.filters import overview
from flawlens.formats.masks import write_image
from flawlens.scan import Scan
from flawlens.simulation.glass import glass_edge
from flawlens.simulation.radiograph import plain_casting


def sound_volume(shape, seed=0):
    volume = np.random.default_rng(seed).normal(3000, 50, shape)
    volume[10:22, 10:22, 10:22] -= 2000
    return volume.astype(np.uint16)


def record_of(folder):
    return json.loads((folder / "simulation.json").read_text())


def test_the_folder_is_a_data_set_with_its_scale_and_origin(cli, tmp_path):
    status, *_ = cli("simulate", "glass-edge", "-o", tmp_path, "--count", 2, "--seed", 5, "--shape", "100x300")
    dataset = open_dataset(tmp_path)
    assert (status, len(dataset.samples), dataset.classes) == (0, 2, ("background", "lateral_crack"))
    image, mask = glass_edge(np.random.default_rng([5, 2]), (100, 300))
    np.testing.assert_array_equal(dataset.samples[1].read(), image)
    np.testing.assert_array_equal(dataset.samples[1].read_mask()[0], mask)
    for path in tmp_path.glob("*/*.png"):
        assert flawlens.read(path).spacing == pytest.approx((0.008696, 0.008696), rel=1e-5)
    record = json.loads((tmp_path / "simulation.json").read_text())
    assert (record["format_version"], record["simulated"], record["kind"], record["seed"]) == (1, True, "glass-edge", 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["glass"], "Choose from: glass-edge"),
        (["glass-edge", "--count", 0], "count of 1 or more"),
        (["glass-edge", "--seed", -1], "seed of 0 or more"),
        (["glass-edge", "--shape", "1000000x1000000"], "at most 50,000,000"),
        (["glass-edge", "--shape", "64x64x64"], "not volumes"),
        (["glass-edge", "--spacing", "1mm"], "Leave --spacing out"),
        (["cracks", "--shape", "700x700x700"], "at most 216,000,000"),
        (["cracks", "--shape", "32x32x5000"], "limit of 1200"),
        (["cracks", "--shape", "400"], "such as 512x512"),
        (["cracks", "--spacing", "50x1x1mm"], "50 times as long"),
        (["cracks", "--stack"], "Give --background"),
        (["cracks", "--background", "absent.tif"], "absent.tif"),
    ],
)
def test_bad_options(cli, tmp_path, arguments, message):
    status, _, error = cli("simulate", *arguments, "-o", tmp_path / "new")
    assert (status, message in error, list(tmp_path.iterdir())) == (2, True, [])


def test_an_occupied_folder_is_left_alone(cli, tmp_path):
    (tmp_path / "mine.txt").touch()
    assert cli("simulate", "glass-edge", "-o", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(("kind", "shape"), [("radiograph", "96x128"), ("cracks", "96x128"), ("cracks", "32x40x48")])
def test_an_image_depends_on_its_seed_and_number_alone(tmp_path, kind, shape):
    def images(name, **options):
        folder = flawlens.simulate(kind, tmp_path / name, shape=shape, **options)
        return [path.read_bytes() for path in sorted(folder.glob("images/*"))]

    two, one, other = images("a", count=2), images("b", count=1), images("c", count=2, seed=1)
    assert two[:1] == one and len({*two, *other}) == 4


def test_volumes_are_a_data_set_with_the_settings_and_spacing_given(cli, tmp_path):
    (tmp_path / "train.toml").write_text("steps = 5\n[simulation]\nwidth = 4\ncontrast = 1\nconcrete.border = 0\n")
    options = ("--count", 1, "--shape", "32x48x56", "--spacing", "0.2x0.1x0.1mm", "--config", tmp_path / "train.toml")
    assert cli("simulate", "cracks", "-o", tmp_path / "new", *options)[0] == 0
    (sample,) = open_dataset(tmp_path / "new").samples
    scan, mask = sample.read(), sample.read_mask()[0]
    assert (scan.shape, scan.dtype, scan.spacing) == ((32, 48, 56), np.uint16, pytest.approx((0.2, 0.1, 0.1)))
    assert np.asarray(scan)[mask == 1].mean() < 0.75 * np.asarray(scan)[mask == 0].mean()
    assert record_of(tmp_path / "new")["settings"]["width"] == [4, 4]


def test_radiographs_have_boxes_that_agree_with_their_masks(tmp_path):
    flawlens.simulate("radiograph", tmp_path, count=2, shape=(256, 256))
    masked, boxed = open_dataset(tmp_path), open_dataset(tmp_path, labels="coco")
    assert (masked.kind, boxed.kind) == ("masks", "boxes")
    for one, other in zip(masked.samples, boxed.samples, strict=True):
        boxes = [
            {(each.classes[box.class_number], box.start, box.stop) for box in sample.read_boxes()}
            for each, sample in ((masked, one), (boxed, other))
        ]
        assert boxes[0] == boxes[1] != set()


def test_pieces_of_one_background_are_one_group_and_keep_its_spacing(cli, tmp_path):
    (tmp_path / "sound").mkdir()
    plates = {name: plain_casting(np.random.default_rng(len(name)), (200, 300)) for name in ("a.png", "bb.png")}
    for name, plate in plates.items():
        write_image(tmp_path / "sound" / name, plate, spacing=(0.2, 0.2))
    options = ("--background", tmp_path / "sound", "--count", 3, "--shape", "150x160")
    assert cli("simulate", "radiograph", "-o", tmp_path / "new", *options)[0] == 0
    samples = open_dataset(tmp_path / "new").samples
    assert [sample.group for sample in samples] == ["a.png", "bb.png", "a.png"]
    for sample, entry in zip(samples, record_of(tmp_path / "new")["images"], strict=True):
        (y, x), scan = entry["start"], sample.read()
        assert scan.spacing == pytest.approx((0.2, 0.2))
        assert 0.9 < np.mean(np.asarray(scan) == plates[entry["background"]][y : y + 150, x : x + 160]) <= 1


@pytest.mark.parametrize("shape", [(32, 32, 32), (40, 48)])
def test_a_large_background_is_never_read_whole(tmp_path, monkeypatch, shape):
    monkeypatch.setitem(overview.MOST_CELLS, 3, 100_000)
    volume, sizes = sound_volume((600, 48, 48)), []

    class Watched:
        shape, dtype = volume.shape, volume.dtype

        def __getitem__(self, window):
            sizes.append(volume[window].size)
            return volume[window]

    flawlens.simulate("cracks", tmp_path, count=2, shape=shape, background=Scan(Watched(), spacing=(0.3, 0.2, 0.2)))
    assert max(sizes) < volume.size / 3
    for sample in open_dataset(tmp_path).samples:
        assert (sample.read().shape, sample.read().spacing) == (shape, pytest.approx((0.3, 0.2, 0.2)[-len(shape) :]))
        assert sample.read_mask()[0].any()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("cracks", {"config": {"widht": 3}}, "Did you mean width"),
        ("cracks", {"config": {"width": [9, 3]}}, "in rising order, between 0.5 and 200"),
        ("cracks", {"config": {"models": ["voronoi"]}}, "poisson"),
        ("cracks", {"config": {"width": 60}, "shape": (64, 64, 64)}, "leaves no material"),
        ("cracks", {"config": {"growth": 0.9}}, "leaves no material"),
        ("cracks", {"config": {"normal": [0, 1]}}, "3 numbers"),
        ("cracks", {"config": {"scale": 8}, "shape": (32, 32, 900)}, "at least 15"),
        ("radiograph", {"config": {"smallest": 50}}, "smallest is above largest"),
        ("radiograph", {"config": {"largest": 100}, "shape": (64, 64)}, "does not fit"),
        ("glass-edge", {"config": {"width": 3}}, "width is not a setting"),
        ("glass-edge", {"background": np.eye(64)}, "cannot be put into images"),
        ("cracks", {"background": np.eye(64), "shape": (32, 32, 32)}, "measures 64x64"),
        ("cracks", {"background": np.arange(64 * 64 * 3.0).reshape(64, 64, 3)}, "has colours"),
        ("radiograph", {"background": sound_volume((32, 32, 32)), "stack": True}, "is a volume"),
    ],
)
def test_impossible_settings_are_refused_with_the_reason(tmp_path, kind, options, message):
    with pytest.raises(UsageError, match=message):
        flawlens.simulate(kind, tmp_path / "new", **options)
    assert not list(tmp_path.iterdir())
