import csv
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import zarr
from labelled import flaws, labelme, photo, square, write

import flawlens
from flawlens.errors import UsageError


def masked(root, masks, photos=None):
    """Different photos, unless `photos` gives them. A name may start with a folder."""
    for seed, (name, mask) in enumerate(masks.items()):
        write(root, {f"{name}.png": (photos or {}).get(name, photo(seed=seed)), f"{name}_mask.png": mask})
    return root


def messages(checked, topic):
    return [problem["message"] for problem in checked.summary["problems"] if problem["topic"] == topic]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_a_clean_folder_is_counted_and_gets_a_page(tmp_path, cli):
    data = masked(tmp_path / "data", {"a": flaws(1, 2), "b": flaws(1, 1, 2), "c": flaws()})
    status, printed, _ = cli("check", data, "-o", tmp_path / "out")
    assert status == 0
    assert "2 labelled with flaws, 1 labelled as sound" in printed
    assert "96 px wide, 64 px high" in printed
    assert "No problems found." in printed
    summary = json.loads((tmp_path / "out/check.json").read_text())
    assert (summary["format_version"], summary["images"], summary["flaws"]) == (1, 3, 5)
    first = summary["classes"][0]
    assert (first["images"], first["flaws"], first["size_px"]) == (2, 3, [21, 21, 21])
    assert first["pixel_share"] == pytest.approx(flaws(1).mean())
    page = Page(tmp_path / "out/report.html")
    assert all(title in page.text for title in ("Class balance", "Flaw size", "Aspect ratio", "Position"))
    sources = [value for name, value in page.attributes if name == "src"]
    assert len(sources) == 3 + 5
    assert all(source.startswith("data:image/") for source in sources)


def test_all_that_is_wrong_is_reported_in_one_pass(tmp_path, cli):
    data = masked(tmp_path / "data", dict.fromkeys("abcd", flaws(1)), {"a": np.full((64, 96), 9, np.uint8)})
    write(data, {"b.png": (data / "b.png").read_bytes()[:900], "gone_mask.png": flaws(1), "e.png": photo(seed=9)})
    write(data, {"c.png": photo(seed=8) * np.uint16(257)})
    status, printed, _ = cli("check", data, "-o", tmp_path / "out")
    assert status == 1
    assert "3 labelled with flaws, 1 not labelled, 1 unreadable" in printed
    for expected in ("b.png is damaged", "gone_mask.png", "a.png has the same value", "uint16 grey (1 image"):
        assert expected in printed
        assert expected in Page(tmp_path / "out/report.html").text


def test_a_folder_of_only_unreadable_images_still_gets_its_page(tmp_path):
    checked = flawlens.check(write(tmp_path / "data", {"a.png": b"?", "b.tif": b""}), tmp_path / "out")
    assert (checked.usable, checked.summary["unreadable"]) == (False, 2)
    assert "b.tif is empty" in Page(checked.page).text


def test_values_that_are_no_numbers_block_training():
    image = photo().astype(np.float32)
    image[3, 3] = np.nan
    checked = flawlens.check([(image, flaws(1)), (photo(seed=1).astype(np.float32), flaws(1))])
    assert not checked.usable
    assert "NaN" in str(checked)


def test_boxes_that_are_empty_or_off_the_image_are_named(tmp_path):
    labels = {"labels/a.txt": "0 .5 .5 .2 .2\n0 .5 .5 .2 0", "labels/b.txt": "0 .5 .5 .2 .2\n0 .95 .5 .4 .2"}
    checked = flawlens.check(write(tmp_path, {"images/a.png": photo(seed=1), "images/b.png": None} | labels))
    assert (checked.usable, checked.summary["flaws"]) == (True, 3)
    assert re.search(r"a\.txt.*empty", checked.text)
    assert "b.txt" in checked.text


def test_a_turned_copy_across_the_split_is_found(tmp_path):
    masks = {f"{side}/{number}": flaws(1) for side in ("train", "test") for number in range(3)}
    data = masked(tmp_path / "data", masks | {"test/1": np.rot90(flaws(1))}, {"test/1": np.rot90(photo(seed=2))})
    checked = flawlens.check(data, tmp_path / "out")
    assert checked.summary["duplicates"] == [
        {
            "images": ["test/1.png", "train/2.png"],
            "evidence": "nearly identical, turned or mirrored",
            "splits": ["test", "train"],
        }
    ]
    assert [problem["topic"] for problem in checked.summary["problems"]] == ["Duplicates across the split"]
    assert checked.summary["likely_groups"] == []
    assert "in test and train" in Page(checked.page).text


def test_copies_with_different_labels(tmp_path):
    checked = flawlens.check(masked(tmp_path, {"a": flaws(1), "b": flaws(), "c": flaws(1)}, {"b": photo()}))
    (message,) = messages(checked, "Duplicates with different labels")
    assert "a.png, b.png are identical, but are labelled as flaw and as sound" in message


def test_two_lists_are_the_sides_of_a_split(tmp_path):
    data = masked(tmp_path / "data", dict.fromkeys("abcde", flaws(1)))
    write(data, {"fit.txt": "a.png\nb.png\nc.png", "try.txt": "c.png\nd.png", "groups.csv": "image,group\na,7\nd,7"})
    checked = flawlens.check(data, listing=["fit.txt", "try.txt"])
    assert (checked.summary["images"], checked.summary["splits"]) == (4, {"fit.txt": 3, "try.txt": 1})
    assert messages(checked, "Duplicates across the split") == ["c.png is in fit.txt and try.txt. Keep one."]
    (message,) = messages(checked, "Groups across the split")
    assert message.startswith("a.png in fit.txt and d.png in try.txt are the group 7.")
    assert flawlens.check(data, listing="try.txt").summary["images"] == 2


def test_suggested_groups_can_be_used_as_they_are(tmp_path):
    names = [f"wheel{part}_{view}" for part in range(4) for view in ("top", "side")]
    data = masked(tmp_path / "data", dict.fromkeys(names, flaws(1)))
    checked = flawlens.check(data, data / "checked")
    assert [family["evidence"] for family in checked.summary["likely_groups"]] == ["are named alike"] * 4
    assert flawlens.check(data).text == checked.text
    shutil.copy(data / "checked/suggested-groups.csv", data / "groups.csv")
    again = flawlens.check(data).summary
    assert (again["groups"], again["likely_groups"], again["problems"]) == (4, [], [])


def test_views_that_look_alike_are_a_likely_group(tmp_path):
    views = {"b": (0.4 * photo() + 0.6 * photo(seed=50)).astype(np.uint8)}
    summary = flawlens.check(masked(tmp_path, dict.fromkeys("abcd", flaws(1)), views)).summary
    assert summary["duplicates"] == []
    assert summary["likely_groups"] == [{"images": ["a.png", "b.png"], "evidence": "look alike", "splits": []}]


def test_names_that_start_with_a_class_or_a_counter_suggest_no_group(tmp_path):
    names = [f"{kind}/{kind}_{number}.png" for kind in ("pit", "scratch", "dent") for number in range(2)]
    names += [f"pit/IMG_{number}.png" for number in range(9)]
    checked = flawlens.check(write(tmp_path, {name: photo(seed=seed) for seed, name in enumerate(names)}))
    assert checked.summary["likely_groups"] == []
    assert {row["name"]: row["images"] for row in checked.summary["classes"]} == {"dent": 2, "pit": 11, "scratch": 2}


def test_a_class_that_training_would_not_see(tmp_path):
    data = masked(tmp_path, {"train/a": flaws(1), "train/b": flaws(1, 3), "test/c": flaws(2)})
    assert messages(flawlens.check(data), "Scarce classes") == [
        "No training image shows class 2, so it cannot be learnt. Label some.",
        "Only train/b.png shows class 3. Label more, so that it can be scored.",
    ]


@pytest.mark.parametrize(("beside", "warned"), [(flaws(), True), (flaws(1), False)], ids=["sound folder", "none"])
def test_an_empty_mask_is_doubted_only_where_sound_parts_have_their_own_folder(tmp_path, beside, warned):
    data = masked(tmp_path, {"x/a": flaws(1), "x/b": flaws(1), "x/c": flaws(), "y/d": beside})
    assert ("none is marked in 1 image (x/c.png)" in flawlens.check(data).text) == warned


def test_a_volume_is_shown_where_its_flaw_is(tmp_path):
    volume, mask = np.stack([photo(seed=z) for z in range(9)]), np.zeros((9, 64, 96), np.uint8)
    mask[1] = flaws(1)
    checked = flawlens.check([(volume, mask)], tmp_path / "volume")
    plane = flawlens.check([(volume[1], mask[1])], tmp_path / "plane")
    assert "9 px deep" in checked.text
    pictures = [[value for name, value in Page(one.page).attributes if name == "src"] for one in (checked, plane)]
    assert pictures[0] == pictures[1] != []


def test_file_and_class_names_stay_text(tmp_path):
    label, stem = '<script>alert("1")</script>', "=1+1 &amp; ' onload='x"
    for seed, name in enumerate(f"{stem}{part}_{view}" for part in "abc" for view in "12"):
        shapes = labelme((label, "polygon", square(10, 10, 20)), imagePath=f"{name}.png")
        write(tmp_path / "data", {f"{name}.png": photo(seed=max(seed, 1)), f"{name}.json": shapes})
    page = Page(flawlens.check(tmp_path / "data", tmp_path / "out").page)
    assert label in page.text
    assert f"{stem}a_1.png" in page.text
    assert ("alt", f"{stem}a_1.png") in page.attributes
    assert "script" not in page.tags
    assert "onload" not in dict(page.attributes)
    with (tmp_path / "out/suggested-groups.csv").open() as table:
        assert not any(cell.startswith("=") for row in csv.reader(table) for cell in row)


def test_an_output_folder_in_use_is_left_alone(tmp_path):
    data = masked(tmp_path, {"a": flaws(1)})
    with pytest.raises(UsageError, match="not an empty folder"):
        flawlens.check(data, data)


@pytest.mark.parametrize(
    ("folder", "images", "sound", "classes", "also"),
    [
        ("coating-sem", 10, 0, 2, {"problems": []}),
        ("superalloy-sem", 8, 0, 2, {"problems": []}),
        ("road-cracks", 117, 0, 1, {"duplicates": []}),
        ("fibsem-cathode", 18, 0, 1, {"duplicates": []}),
        ("magnetic-tile", 633, 318, 1, {"groups": 93}),
        ("steel-strip", 420, 0, 6, {"flaws": 973}),
        ("wood", 25, 4, 8, {"flaws": 61}),
        ("castings", 605, 0, 1, {"flaws": 2306, "unlabelled": 52, "groups": 8}),
    ],
)
def test_real_folders_pass_as_they_stand(real_data, folder, images, sound, classes, also):
    summary = flawlens.check(real_data / folder).summary
    assert summary["usable"]
    assert (summary["images"], summary["sound"], len(summary["classes"])) == (images, sound, classes)
    assert {key: summary[key] for key in also} == also


def test_a_volume_given_as_the_data_folder_is_refused(tmp_path):
    zarr.save_array(tmp_path / "scan.zarr", np.zeros((3, 8, 8), np.uint8))
    with pytest.raises(UsageError, match="single volume"):
        flawlens.check(tmp_path / "scan.zarr")
