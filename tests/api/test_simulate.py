import json

import numpy as np
import pytest

import flawlens
from flawlens.datasets import open_dataset
from flawlens.simulation.glass import glass_edge


def test_the_folder_is_a_data_set_with_its_scale_and_origin(cli, tmp_path):
    status, *_ = cli("simulate", "glass-edge", "-o", tmp_path, "--count", 2, "--seed", 5, "--shape", 100, 300)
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
        (["glass-edge", "--shape", 10**6, 10**6], "at most 50,000,000"),
    ],
)
def test_bad_options(cli, tmp_path, arguments, message):
    status, _, error = cli("simulate", *arguments, "-o", tmp_path / "new")
    assert (status, message in error, list(tmp_path.iterdir())) == (2, True, [])


def test_an_occupied_folder_is_left_alone(cli, tmp_path):
    (tmp_path / "mine.txt").touch()
    assert cli("simulate", "glass-edge", "-o", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
