import numpy as np
import pytest
import tifffile
from scipy import ndimage

import flawlens
from flawlens.datasets import large_masks, open_dataset, splits
from flawlens.datasets.splits import Piece
from flawlens.errors import UsageError
from flawlens.inference.engine import Engine
from flawlens.scan import Scan
from flawlens.simulation.concrete import Mix, concrete
from flawlens.training import examples as reading
from flawlens.training.plan import Plan
from flawlens.training.sampling import Sampler
from flawlens.training.survey import survey


def sheeted(shape, seed=0):
    """Dark wavy sheets that run through every part of the picture."""
    *others, x = np.indices(shape)
    mask = (x + 4 * np.sin(sum(others) / 9 + seed)) % 24 < 3
    noise = np.random.default_rng(seed).normal(0, 8, shape)
    return (170 - 110 * mask + noise).astype(np.uint8), mask.astype(np.uint8)


def written(folder, image, mask=None):
    for name, values in {"images": image, "masks": mask}.items():
        if values is not None:
            (folder / name).mkdir(parents=True)
            tifffile.imwrite(folder / name / "scan.tif", values, compression="zlib")
    return folder


def test_a_volume_too_large_for_memory_gives_the_same_crops(tmp_path, monkeypatch):
    image, mask = sheeted((20, 50, 60))
    mask[13:, :9] = 255
    folder = written(tmp_path / "data", image, mask)

    def batch():
        (example,) = reading.read_examples(open_dataset(folder, labels="255=ignore"), tmp_path, with_boxes=False)
        piece = Piece(0, (slice(2, 20), slice(0, 50), slice(5, 60)))
        normalisation = survey([example], ("background", "crack")).normalisation
        sampler = Sampler([example], [piece], normalisation, Plan(axes=3, crop=32, swap_z=0.7, batch_size=8))
        return example, sampler.batch(np.random.default_rng(0))

    monkeypatch.setattr(splits, "SLAB_PIXELS", 20_000)
    _, expected = batch()
    monkeypatch.setattr(reading, "BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(large_masks, "MOST_VOXELS_IN_MEMORY", 0)
    example, (images, masks, valid) = batch()
    assert not isinstance(example.scan.pixels, np.ndarray)
    assert isinstance(example.mask, np.memmap)
    for own, other in zip((images, masks, valid), expected, strict=True):
        np.testing.assert_array_equal(own, other)
    assert images.shape == (8, 1, 32, 32, 32)
    assert not valid.all()
    assert np.corrcoef(images[:, 0][valid], masks[valid])[0, 1] < -0.6


def test_a_labelled_volume_is_learnt_and_evaluated(tmp_path):
    model = flawlens.train([sheeted((40, 48, 48))], tmp_path / "model", steps=60, config={"crop": 32, "batch_size": 2})
    image, truth = sheeted((30, 41, 50), seed=1)
    assert model.card.plan["method"] == "slim"
    assert np.mean(model.inspect(Scan(image)).mask == truth) > 0.97
    flawlens.evaluate(model, written(tmp_path / "test", image, truth), tmp_path / "scores")
    assert (tmp_path / "scores" / "report.html").is_file()


def test_the_unet_trains_on_volumes_with_a_pyramid(tmp_path):
    model = flawlens.train([sheeted((32, 32, 40))], tmp_path / "m", method="unet", steps=1, config={"levels": [1, 2]})
    assert model.card.levels == (1, 2)
    assert model.predict(Scan(sheeted((9, 33, 17))[0])).probabilities.shape == (1, 9, 33, 17)


@pytest.mark.parametrize(
    ("trained_on", "inspected", "block_pixels"),
    [((96, 96), (300, 500), 300 * 300), ((32, 32, 48), (24, 24, 200), 24 * 24 * 100)],
)
def test_riesz_tiles_lose_no_crack(tmp_path, trained_on, inspected, block_pixels):
    config = {"crop": 32, "batch_size": 2, "learning_rate": 0.03, "threshold": 0.5}
    model = flawlens.train([sheeted(trained_on)], tmp_path / "model", method="riesz", steps=30, config=config)
    assert not (model.folder / "model.onnx").exists()
    image, truth = sheeted(inspected, seed=1)
    whole = model.inspect(Scan(image)).mask > 0
    tiled = model.inspect(Scan(image), engine=Engine(block_pixels=block_pixels)).mask[...] > 0
    assert np.mean(whole == truth) > 0.95
    assert (whole != tiled).sum() < 0.02 * whole.sum()
    assert ndimage.maximum_filter(tiled, 3)[whole].mean() > 0.999


def test_simulated_cracks_adapt_the_shipped_model(tmp_path):
    scan = concrete(np.random.default_rng(0), (40, 64, 64), Mix(border=0, noise=(0.05, 0.05))).pixels
    config = {"simulation": {"models": ["brownian"], "width": (3, 6), "branches": (0, 0)}, "validation_share": 0.3}
    model = flawlens.train(written(tmp_path / "scans", scan), tmp_path / "m", simulate="cracks", steps=2, config=config)
    assert model.card.levels == flawlens.load("ct-cracks").card.levels
    assert "base model/cement_128x128x128.tif" in model.card.data_hashes
    assert model.card.validation["basis"].startswith("SIMULATED")


@pytest.mark.parametrize(
    ("shapes", "config", "message"),
    [
        ([(32, 32, 32)], {"method": "pyramid"}, "no method for volumes"),
        ([(64, 64)], {"method": "slim"}, "no method for 2D"),
        ([(32, 32, 32)], {"task": "detect"}, "detectors take 2D"),
        ([(32, 32, 32), (64, 64)], {}, "one kind at a time"),
        ([(32, 32, 32)], {"levels": [1, 2, 3]}, "multiples"),
        ([(32, 32, 32)], {"axes": 2}, "Leave axes out"),
    ],
)
def test_what_does_not_suit_the_data_is_refused(tmp_path, shapes, config, message):
    with pytest.raises(UsageError, match=message):
        flawlens.train([sheeted(shape) for shape in shapes], tmp_path / "model", steps=1, config=config)
