import json
import shutil

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from specimens import spotted, write_spotted

from flawlens.datasets import Box, open_dataset
from flawlens.errors import UsageError
from flawlens.server.studio.edits import Brush


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".studio" not in path.parts}


def masks_of(folder, **options):
    return {sample.name: sample.read_mask() for sample in open_dataset(folder, **options).samples}


def test_train_reads_strokes_with_the_rest_unlabelled(studio, photos):
    before, tab = contents(photos), studio(photos)
    tab.post("classes", {"name": "pore", "old": "flaw"})
    tab.edit("0.png", "polygon", class_number=1, points=[[10, 20], [40, 20], [40, 30], [10, 30]])
    tab.dab("0.png", 0, 100, 50)
    tab.dab("0.png", None, 10, 20, radius=0.5)
    tab.edit("1.png", "sound")

    assert open_dataset(photos).classes == ("background", "pore")
    (mask, valid), sound = masks_of(photos).values()
    assert mask.sum() == mask[20:30, 10:40].sum() == 299
    assert valid.sum() == 299 + 13 and valid[50, 100] and not valid[20, 10]
    assert not sound[0].any() and sound[1] is None
    assert [image["state"] for image in tab.get("folder")["images"]] == ["partial", "sound", "none"]
    assert contents(photos) == before


def test_complete_keeps_the_flaws_and_undo_goes_back_step_by_step(studio, photos):
    tab = studio(photos)
    tab.dab("0.png", 1, 30, 30)
    assert tab.edit("0.png", "complete")["state"] == "complete"
    mask, valid = masks_of(photos)["0.png"]
    assert mask.sum() == 13 and valid is None

    states = [tab.change("step", {"direction": way}, image="0.png")["state"] for way in ("undo", "undo", "redo")]
    assert states == ["partial", "none", "partial"]
    assert not tab.dab("0.png", 0, 5, 5)["redo"]


def test_strokes_of_background_do_not_make_an_image_good(studio, photos):
    tab = studio(photos)
    tab.dab("0.png", 0, 5, 5)
    tab.dab("1.png", 1, 5, 5)
    tab.edit("2.png", "sound")
    assert {s.name: s.image_class for s in open_dataset(photos, by_image=True).samples} == {"1.png": 1, "2.png": 0}


def test_sound_images_still_count_after_an_edit(studio, tmp_path):
    folder = write_spotted(tmp_path / "data", count=3)
    Image.new("L", (128, 96)).save(folder / "masks/1.png")
    (folder / "masks/2.png").unlink()
    (tab := studio(folder)).dab("images/0.png", 1, 5, 5, radius=20)
    assert [sample.image_class for sample in open_dataset(folder, by_image=True).samples] == [1, 0]

    # The missing mask is of no concern to whole-image classes.
    tab.post("kind", {"kind": "classes"})
    tab.edit("images/2.png", "class", class_number=1)
    assert [sample.name for sample in open_dataset(folder).samples] == ["images/2.png"]


def test_the_rest_can_be_declared_sound(studio, photos):
    studio(photos).dab("0.png", 1, 5, 5)
    assert [valid is None for _, valid in masks_of(photos, labels="unlabelled-sound").values()] == [False, True, True]


def test_a_stale_tab_is_refused(studio, photos):
    tab = studio(photos)
    stale = tab.get("label", image="0.png")["revision"]
    saved = tab.dab("0.png", 1, 30, 30)["revision"]
    refusal = tab.post("label/edit", {"revision": stale, "edit": {"tool": "sound"}}, 409, image="0.png")
    assert "another tab" in refusal["detail"]
    assert tab.get("label", image="0.png")["revision"] == saved


def test_a_tab_cannot_paint_on_the_next_folder_that_has_its_port(studio, photos):
    other = studio(shutil.copytree(photos, photos.with_name("other")))
    stale = studio(photos).get("label", image="0.png")["revision"]
    other.post("label/edit", {"revision": stale, "edit": {"tool": "sound"}}, 409, image="0.png")


def test_a_second_studio_on_the_folder_is_refused(studio, photos):
    studio(photos)
    with pytest.raises(UsageError, match="another studio"):
        studio(photos)


def test_own_masks_are_shown_built_on_and_left_as_they_are(studio, tmp_path):
    folder = write_spotted(tmp_path / "data", count=3, classes=2)
    (folder / "masks/2.png").unlink()
    before, tab, truth = contents(folder), studio(folder), spotted(0, classes=2)[1]
    assert [image["state"] for image in tab.get("folder")["images"]] == ["own", "own", "none"]
    assert ((tab.tile("label", image="images/0.png", dense=True)[..., 3] > 50) == (truth > 0)).all()

    tab.post("classes", {"name": "pore", "old": "class 1"})
    tab.post("classes", {"name": "chip"})
    tab.dab("images/0.png", 3, 0, 0, radius=0.5)
    dataset, truth[0, 0] = open_dataset(folder), 3
    assert dataset.classes == ("background", "pore", "class 2", "chip")
    assert (dataset.samples[0].read_mask()[0] == truth).all()
    assert (dataset.samples[1].read_mask()[0] == spotted(1, classes=2)[1]).all()
    assert contents(folder) == before

    # A test folder labelled like the own masks is read with the studio's names.
    other = write_spotted(tmp_path / "test", count=1, classes=2)
    assert (masks_of(other, legend=dataset.legend)["images/0.png"][0] == spotted(0, classes=2)[1]).all()


def test_opening_a_folder_does_not_change_how_it_is_read(studio, tmp_path):
    folder = write_spotted(tmp_path / "data", count=2)
    before = open_dataset(folder)
    studio(folder).post("kind", {"kind": "boxes"})
    after = open_dataset(folder)
    assert (after.kind, after.legend, after.notes) == (before.kind, before.legend, before.notes)


def test_own_boxes_are_edited_and_cut_at_the_border(studio, photos):
    (photos / "0.txt").write_text("0 0.5 0.5 0.25 0.25")
    tab = studio(photos)
    own = tab.get("label", image="0.png")["boxes"]
    assert own == [[1, 48, 36, 80, 60]]
    tab.edit("0.png", "boxes", boxes=[*own, [1, 200, 20, 120, -5]])
    tab.edit("2.png", "boxes", boxes=[])
    assert tab.edit("1.png", "boxes", boxes=[[1, -9, -9, -1, -1]])["state"] == "none"
    boxes = {sample.name: sample.boxes for sample in open_dataset(photos).samples}
    assert boxes == {"0.png": (Box(1, (36, 48), (60, 80)), Box(1, (0, 120), (20, 128))), "2.png": ()}


def test_a_class_per_image_overrides_the_folder_it_lies_in(studio, photos):
    for name, folder in (("0.png", "good"), ("1.png", "scratched"), ("2.png", "scratched")):
        (photos / folder).mkdir(exist_ok=True)
        (photos / name).rename(photos / folder / name)
    tab = studio(photos)
    tab.edit("scratched/1.png", "class", class_number=1)
    dataset = open_dataset(photos)
    assert [dataset.classes[sample.image_class] for sample in dataset.samples] == ["good", "good", "scratched"]


def test_slices_of_a_volume_become_its_mask(studio, tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", np.arange(9 * 40 * 50, dtype=np.uint16).reshape(9, 40, 50))
    tab = studio(tmp_path)
    tab.dab("scan.tif", 1, 30, 20, z=2)
    assert tab.edit("scan.tif", "sound", z=7)["slices"] == [2, 7]
    mask, valid = masks_of(tmp_path)["scan.tif"]
    assert mask.sum() == 13 and mask[2, 20, 30] == 1
    assert valid.sum((1, 2)).tolist() == [0, 0, 13, 0, 0, 0, 0, 2000, 0]
    assert tab.client.get("/api/label", params={"image": "scan.tif", "z": 9}).status_code == 400
    tifffile.imwrite(tmp_path / "scan.tif", np.zeros((7, 40, 50), np.uint16))
    with pytest.raises(UsageError, match="deeper volume"):
        masks_of(tmp_path)


def test_labels_move_with_the_folder(opened, photos):
    with opened(photos) as tab:
        tab.dab("0.png", 1, 30, 30)
        tab.post("scale", {"length": "10 mm", "pixels": 400})
    with opened(shutil.move(photos, photos.with_name("moved"))) as tab:
        assert tab.tile("label", image="0.png")[30, 30, 3]
        assert tab.get("image", image="1.png")["scale"]["text"] == "25 µm"


def test_mistakes_are_named(studio, photos):
    tab = studio(photos)
    assert "no class 7" in tab.edit("0.png", "polygon", 400, class_number=7, points=[[0, 0], [9, 0], [9, 9]])["detail"]
    assert "in use" in tab.post("classes", {"name": " Flaw"}, 400)["detail"]
    assert "no unit" in tab.post("scale", {"length": "10", "pixels": 5}, 400)["detail"]
    tab.dab("0.png", 1, 30, 30)
    Image.new("L", (50, 50)).save(photos / "0.png")
    with pytest.raises(UsageError, match="image of another size"):
        masks_of(photos)
    Image.open(mask := photos / ".studio/masks/0.png.png").convert("LA").save(mask)
    with pytest.raises(UsageError, match="another program"):
        masks_of(photos)
    project = photos / ".studio/project.json"
    project.write_text(json.dumps(json.loads(project.read_text()) | {"format_version": 2}))
    with pytest.raises(UsageError, match="newer flawlens"):
        open_dataset(photos)


@given(st.integers(-30, 60), st.integers(-30, 60), st.floats(0.5, 25))
def test_a_dab_is_a_disc_wherever_it_lies(x, y, radius):
    plane = Brush(tool="brush", class_number=1, points=[(x + 0.5, y + 0.5)], radius=radius).apply(np.zeros((20, 30)))
    distances = np.hypot(*np.mgrid[-y : 20 - y, -x : 30 - x])
    assert plane[distances < radius - 1e-3].all() and not plane[distances > radius + 1e-3].any()
