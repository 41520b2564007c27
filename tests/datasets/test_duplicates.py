import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled import flaws, open_files, photo
from PIL import Image

from flawlens.datasets.duplicates import (
    COPY,
    close_matches,
    connected,
    find_matches,
    signature,
    specimen_plane,
    with_duplicates_grouped,
)
from flawlens.errors import UsageError
from flawlens.scan import Scan

SIZE = (120, 160)


def copies_among(pictures):
    matches = close_matches(find_matches(list(map(signature, pictures))), len(pictures), COPY)
    return connected(len(pictures), (match.pair for match in matches))


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=50)
    return np.asarray(Image.open(file))


CHANGES = {
    "jpeg": as_jpeg,
    "resized": lambda pixels: np.asarray(Image.fromarray(pixels).resize((400, 300))),
    "darker": lambda pixels: (255 * (pixels / 255) ** 2).astype(np.uint8),
    "16 bit": lambda pixels: pixels * np.uint16(16),
    "colour": lambda pixels: np.dstack([pixels // 2, pixels, pixels]),
    "shifted": lambda pixels: np.roll(pixels, (5, -10), (0, 1)),
    "quarter turn": np.rot90,
    "half turn": lambda pixels: np.rot90(pixels, 2),
    "mirrored": np.fliplr,
    "transposed jpeg": lambda pixels: as_jpeg(pixels.T),
}


@pytest.mark.parametrize("others", [1, 40], ids=["compared with all", "found by hashing"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_and_nothing_else(change, others):
    pictures = [photo(SIZE, seed) for seed in range(others + 1)]
    assert copies_among([*pictures, CHANGES[change](pictures[0])]) == [[0, others + 1]]


def test_all_turns_and_mirrors_of_few_photos_stay_together():
    pictures = [photo(SIZE, seed) for seed in range(3)]
    views = [np.rot90(side, turns) for one in pictures for side in (one, one.T) for turns in range(4)]
    assert copies_among(views) == np.arange(24).reshape(3, 8).tolist()


def test_different_parts_in_one_fixture_are_no_copies():
    pictures = [photo(SIZE) for _ in range(12)]
    for seed, picture in enumerate(pictures, start=1):
        picture[40:80, 60:100] = photo((40, 40), seed)
    assert copies_among([*pictures, pictures[3]]) == [[3, 12]]


@pytest.mark.filterwarnings("error")
def test_pictures_without_detail_match_nothing():
    odd = [np.zeros(SIZE, np.uint8), np.full(SIZE, np.nan), np.ones((1, 1), np.uint8), np.ones((1, 500), np.int32)]
    assert copies_among([*odd * 5, photo(SIZE)]) == []
    assert copies_among([]) == []


def test_a_data_bar_and_the_outer_slices_are_not_compared():
    np.testing.assert_array_equal(specimen_plane(Scan(photo(), databar_rows=10)), photo()[:-10])
    np.testing.assert_array_equal(specimen_plane(Scan(np.stack([photo(seed=z) for z in range(3)]))), photo(seed=1))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_joined_sets_hold_both_ends_of_each_pair_and_no_stranger(pairs):
    members = [(number, at) for at, found in enumerate(connected(10, pairs)) for number in found]
    joined, set_of = [pair for pair in pairs if pair[0] != pair[1]], dict(members)
    assert sorted(number for number, _ in members) == sorted({number for pair in joined for number in pair})
    assert all(set_of[first] == set_of[second] for first, second in joined)


def labelled_photos(seeds):
    files = {f"images/{name}.png": photo(seed=seed) for name, seed in seeds.items()}
    return files | {f"masks/{name}.png": flaws(1) for name in seeds}


def test_a_copy_joins_two_declared_groups_for_training(tmp_path):
    files = labelled_photos({"a": 1, "b": 2, "c": 3, "d": 4, "e": 5})
    files |= {"images/c.png": np.rot90(photo(seed=2), 2), "groups.csv": "image,group\na,x\nb,x\nc,y\nd,y"}
    dataset = with_duplicates_grouped(open_files(tmp_path, files))
    assert [sample.group for sample in dataset.samples] == ["x", "x", "x", "x", "images/e.png"]
    assert "images/b.png, images/c.png" in dataset.notes[-1]


def test_a_data_set_without_copies_is_left_alone(tmp_path):
    dataset = open_files(tmp_path, labelled_photos({"a": 1, "b": 2}))
    assert with_duplicates_grouped(dataset) is dataset


def test_an_unreadable_image_stops_training_by_name(tmp_path):
    dataset = open_files(tmp_path, labelled_photos({"a": 1, "b": 2}))
    (tmp_path / "images/b.png").write_bytes(b"")
    with pytest.raises(UsageError, match=r"b\.png is empty"):
        with_duplicates_grouped(dataset)
