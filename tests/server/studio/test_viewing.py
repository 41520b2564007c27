import numpy as np
import pytest
from PIL import Image
from specimens import iou, spotted


def test_tiles_window_sixteen_bits_and_keep_a_hairline_label(studio, tmp_path):
    pixels = np.full((601, 1101), 30_000, np.uint16)
    pixels[:, 1024:] = 30_010
    Image.fromarray(pixels).save(tmp_path / "Prüfung #1.png")
    tab, image = studio(tmp_path), {"image": "Prüfung #1.png"}
    window = {"low": 30_000, "high": 30_010}
    assert tab.get("image", **image)["window"] == list(window.values())
    corner, whole = tab.tile("image", x=2, y=1, **image, **window), tab.tile("image", level=2, **image, **window)
    assert corner.shape == (89, 77) and corner.min() == 255
    assert whole.shape == (151, 276) and whole[:, :256].max() == 0

    tab.edit("Prüfung #1.png", "brush", class_number=1, points=[[403, 0], [403, 600]], radius=0.5)
    marked = tab.tile("label", level=2, **image)[..., 3] > 0
    assert marked.shape == whole.shape and marked[:, 100].all() and marked.mean() < 0.01


@pytest.mark.parametrize("path", ["api/image", "api/label", "thumbnail"])
def test_only_the_folder_is_served_and_only_to_its_own_page(studio, photos, path):
    (photos / "0.png").rename(outside := photos.parent / "outside.png")
    client = studio(photos).client
    for name in ("../outside.png", str(outside), ".studio/project.json"):
        assert client.get(path, params={"image": name}).status_code == 400
    inside = {"image": "1.png"}
    assert client.get(path, params=inside).status_code == 200
    assert client.get(path, params=inside, headers={"host": "elsewhere.test"}).status_code == 400
    assert client.get(path, params=inside, headers={"origin": "http://elsewhere.test"}).status_code == 403


def test_a_preview_from_strokes_becomes_the_label_without_replacing_them(studio, photos, strokes):
    (photos / "broken.png").write_text("no image")
    Image.fromarray(spotted(3, (100, 1100))[0]).save(photos / "strip.png")
    tab, truth = studio(photos), spotted(0)[1] > 0
    y, x = np.argwhere(truth)[truth.sum() // 6].tolist()
    tab.dab("0.png", 1, x, y, radius=0.5)
    assert not tab.get("preview", image="0.png")["ready"]

    for number, points, radius in strokes(truth):
        tab.edit("0.png", "brush", class_number=number, points=points, radius=radius)
    assert tab.get("preview", image="0.png")["ready"]
    assert iou(tab.tile("preview", image="0.png")[..., 3] > 0, truth) > 0.6
    assert tab.tile("preview", image="strip.png", x=1).shape == (100, 76, 4)
    assert tab.get("suggestion", image="1.png")["image"] in ("2.png", "strip.png")

    tab.dab("0.png", 0, x, y, radius=0.5)
    assert tab.change("preview", {}, image="0.png")["state"] == "complete"
    accepted = tab.tile("label", image="0.png", dense=True)[..., 3] > 50
    assert iou(accepted, truth) > 0.6 and not accepted[y, x]
