import numpy as np
import pytest
from labelled import masks_of
from PIL import Image

from flawlens.datasets import open_dataset


@pytest.mark.parametrize(
    ("folder", "kind", "flaw_classes", "images"),
    [
        ("coating-sem", "masks", 2, (4, 6)),
        ("superalloy-sem", "masks", 2, (4, 4)),
        ("road-cracks", "masks", 1, (79, 38)),
        ("fibsem-cathode", "masks", 1, (14, 4)),
        ("magnetic-tile", "masks", 1, (470, 163)),
        ("steel-strip", "boxes", 6, (300, 120)),
        ("wood", "boxes", 8, (18, 7)),
    ],
)
def test_folders_open_as_they_stand(real_data, folder, kind, flaw_classes, images):
    train = open_dataset(real_data / folder / "train")
    test = open_dataset(real_data / folder / "test", legend=train.legend)
    assert (train.kind, len(train.classes) - 1) == (test.kind, len(test.classes) - 1) == (kind, flaw_classes)
    assert (len(train.samples), len(test.samples)) == images


@pytest.mark.parametrize(("folder", "boxes"), [("steel-strip/train", 681), ("wood/train", 42), ("castings", 2306)])
def test_box_counts(real_data, folder, boxes):
    assert sum(len(sample.boxes) for sample in open_dataset(real_data / folder).samples) == boxes


def test_castings_without_boxes_are_not_sound(real_data):
    assert len(open_dataset(real_data / "castings").samples) == 553
    train, test = (open_dataset(real_data / "castings", listing=f"by-part-{side}.txt") for side in ("train", "test"))
    assert not {sample.group for sample in train.samples} & {sample.group for sample in test.samples}


def test_paint_is_lifted_off_the_superalloy_photos(real_data):
    folder = real_data / "superalloy-sem/train"
    for sample in open_dataset(folder).samples:
        rgb = np.asarray(Image.open(next(folder.rglob(f"{sample.path.stem}_mask.png"))).convert("RGB"))
        painted = (rgb == (0, 0, 255)).all(axis=-1) + 2 * (rgb == (255, 0, 0)).all(axis=-1)
        np.testing.assert_array_equal(sample.read_mask()[0], painted)


def test_magnetic_tiles_have_a_class_per_folder(real_data):
    dataset = open_dataset(real_data / "magnetic-tile/test", labels="per-folder")
    assert len(dataset.classes) == 6
    for sample, mask in zip(dataset.samples, masks_of(dataset), strict=True):
        painted = np.asarray(Image.open(sample.path.with_suffix(".png")).convert("L")) > 127
        np.testing.assert_array_equal(mask > 0, painted)
        assert dataset.classes[mask.max()] == (sample.name.split("/")[0] if painted.any() else "background")
