"""A model's legend numbers the classes of a test folder as they were numbered in training."""

import json

import pytest
from labelled import coloured, flaws, labelme, masks_of, open_files, square, with_masks, write
from numpy.testing import assert_array_equal

from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.formats.masks import write_mask

COLOURS = (0, 0, 0), (0, 0, 255), (255, 0, 0)
ONE, TWO, SECOND = flaws(1), flaws(1, 2), flaws(0, 2)
CRACK_AND_PIT = {"a.png": None, "a.json": labelme(("crack", "polygon", square(5, 5, 9)), ("pit", "point", [[30, 9]]))}


def stored(dataset):
    return json.loads(json.dumps(dataset.legend))


CASES = {
    "numbers": (TWO, None, SECOND, SECOND),
    "colours": (coloured(TWO, *COLOURS), None, coloured(SECOND, *COLOURS), SECOND),
    "another shade": (coloured(TWO, *COLOURS), None, coloured(SECOND, *COLOURS[:2], (237, 28, 36)), SECOND),
    "grey levels": (coloured(TWO, 0, 128, 255), None, coloured(SECOND, 0, 128, 255), SECOND),
    "numbers for colours": (coloured(TWO, *COLOURS), None, SECOND, SECOND),
    "255 for 1": (ONE, "1=crack", ONE * 255, ONE),
    "1 for black": (255 - ONE * 255, None, ONE, ONE),
    "all sound, on white": (255 - ONE * 255, None, flaws() + 255, flaws()),
    "all sound": (TWO, None, flaws(), flaws()),
    "merged": (TWO, "1=crack,2=crack", SECOND, flaws(0, 1)),
    "ignored": (flaws(1, 2, 255), "255=ignore", flaws(0, 2, 255), SECOND),
}


@pytest.mark.parametrize(("train", "labels", "test", "truth"), CASES.values(), ids=CASES)
def test_masks(tmp_path, train, labels, test, truth):
    trained = open_dataset(with_masks(tmp_path / "train", train), labels=labels)
    dataset = open_dataset(with_masks(tmp_path / "test", test), legend=stored(trained))
    assert dataset.classes == trained.classes
    assert_array_equal(masks_of(dataset), [truth])


@pytest.mark.parametrize("train", [coloured(TWO, *COLOURS), coloured(TWO, 255, 0, 128), TWO])
def test_masks_of_a_results_folder(tmp_path, train):
    trained = open_dataset(with_masks(tmp_path / "train", train))
    write_mask(write(tmp_path / "test", {"a.png": None}) / "a_mask.png", SECOND)
    assert_array_equal(masks_of(open_dataset(tmp_path / "test", legend=stored(trained))), [SECOND])


def test_names_count_for_more_than_numbers(tmp_path):
    trained = open_files(with_masks(tmp_path / "train", TWO), {"classes.txt": "oxide\ncrack"})
    test = with_masks(tmp_path / "test", TWO)
    assert_array_equal(
        masks_of(open_files(test, {"classes.txt": "crack\noxide"}, legend=stored(trained))), [flaws(2, 1)]
    )


def test_polygons(tmp_path):
    trained = open_files(with_masks(tmp_path / "train", TWO), {"classes.txt": "oxide\ncrack"})
    files = {"a.png": None, "a.json": labelme(("Crack", "polygon", square(5, 5, 9)))}
    assert masks_of(open_files(tmp_path / "test", files, legend=stored(trained)))[0].max() == 2


@pytest.mark.parametrize(("names", "number"), [("", 1), ("pit\nknot", 2), ("knot\npit", 1)])
def test_yolo_numbers(tmp_path, names, number):
    files = {"a.png": None, "a.txt": "0 .5 .5 .2 .2\n1 .2 .2 .1 .1", "classes.txt": "knot\npit"}
    trained = open_files(tmp_path / "train", files)
    dataset = open_files(
        tmp_path / "test", files | {"a.txt": "0 .5 .5 .2 .2", "classes.txt": names}, legend=stored(trained)
    )
    assert [box.class_number for box in dataset.samples[0].boxes] == [number]


def test_a_class_per_folder(tmp_path):
    def folders(*names):
        return {
            f"{name}/a{suffix}": ONE * 255 if suffix == ".png" else None
            for name in names
            for suffix in (".jpg", ".png")
        }

    trained = open_files(tmp_path / "train", folders("0", "1"), labels="per-folder")
    assert_array_equal(masks_of(trained), [ONE, flaws(2)])
    assert_array_equal(masks_of(open_files(tmp_path / "test", folders("1"), legend=stored(trained))), [flaws(2)])
    with pytest.raises(UsageError, match="does not know"):
        open_dataset(with_masks(tmp_path / "flat", ONE * 255), legend=stored(trained))


@pytest.mark.parametrize("test", [flaws(1, 3), ONE * 255, coloured(ONE, (0, 0, 0), (0, 200, 0))])
def test_a_class_that_the_model_lacks_is_refused(tmp_path, test):
    legend = stored(open_dataset(with_masks(tmp_path / "train", TWO)))
    with pytest.raises(UsageError, match=r"does not know.*--labels"):
        open_dataset(with_masks(tmp_path / "test", test), legend=legend)


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        (None, ("crack", "pit"), [1, 2]),
        ("one-class", ("flaw",), [1, 1]),
        ("Pit=crack", ("crack",), [1, 1]),
        ("crack=background", ("pit",), [1]),
        ("pit=ignore, other=damage", ("damage",), [1]),
    ],
)
def test_labels_rename_merge_and_drop_shapes(tmp_path, labels, classes, numbers):
    dataset = open_files(tmp_path, CRACK_AND_PIT, labels=labels)
    assert (dataset.classes[1:], [box.class_number for box in dataset.samples[0].boxes]) == (classes, numbers)


def test_a_model_of_any_flaw_takes_every_named_class(tmp_path):
    legend = stored(open_dataset(with_masks(tmp_path / "train", ONE)))
    dataset = open_files(tmp_path / "test", CRACK_AND_PIT, legend=legend)
    assert [box.class_number for box in dataset.samples[0].boxes] == [1, 1]


def test_too_many_classes_are_refused(tmp_path):
    files = {"a.png": None, "a.json": labelme(*((f"pit {number}", "point", [[9, 9]]) for number in range(255)))}
    with pytest.raises(UsageError, match="over 254 classes"):
        open_files(tmp_path, files)


def test_a_newer_legend_is_refused(tmp_path):
    with pytest.raises(UsageError, match="Update flawlens"):
        open_dataset(with_masks(tmp_path, ONE), legend={"format_version": 2, "classes": []})
