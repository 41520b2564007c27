import numpy as np
import openpyxl
import pytest
from labelled import flaws, labelme, masks_of, names_of, open_files, square, with_masks, write
from numpy.testing import assert_array_equal

from flawlens.datasets import open_dataset
from flawlens.datasets.catalogue import Catalogue
from flawlens.errors import ImageError, UsageError

ONE = flaws(1)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a.jpg", "masks/a.png"),
        ("Images/A.JPG", "GT/a.PNG"),
        ("images/a.png", "labels/a_mask.png"),
        ("images/a.jpg", "masks/a.jpg.png"),
        ("images/part 1.5.png", "masks/part 1.5.tif"),
        ("images/Gu\u0308te.png", "masks/Güte.png"),
        ("images/lot/a.png", "masks/lot/a.png"),
        ("lot/images/a.png", "lot/masks/a.png"),
        ("train_images/a.png", "train_masks/a.png"),
        ("images_train/a.png", "masks_train/a.png"),
        ("train/a.png", "train_annot/a.png"),
        ("raw/a.png", "ground truth/a.bmp"),
        ("test/crack/000.png", "ground_truth/crack/000_mask.png"),
        ("a.png", "masks/a.png"),
        ("a.png", "a-label.png"),
        ("a.png", "mask_a.png"),
        ("a.jpg", "a.png"),
    ],
)
def test_masks_find_their_images(tmp_path, image, mask):
    strays = dict.fromkeys(["Thumbs.db", "images/._a.jpg", "masks/.DS_Store", "notes.txt"], "left behind")
    dataset = open_files(tmp_path, {image: None, mask: ONE} | strays)
    assert names_of(dataset) == [image]
    assert_array_equal(masks_of(dataset), [ONE])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"images/b.png": None}, r"b\.png has no mask"),
        ({"masks/b.png": ONE}, r"b\.png has no image"),
        ({"masks/0_mask.png": ONE}, "has several masks"),
        ({"images/0.jpg": None}, r"0\.jpg has no mask"),
    ],
)
def test_unpaired_files_get_one_message(tmp_path, extra, message):
    with pytest.raises(UsageError, match=message):
        open_files(with_masks(tmp_path, ONE), extra)


def test_folders_without_images_get_a_message(tmp_path):
    with pytest.raises(UsageError, match="holds no images"):
        open_dataset(tmp_path)
    with pytest.raises(UsageError, match="is not a folder"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(UsageError, match="masks but no images"):
        open_files(tmp_path, {"masks/a.png": ONE})


def test_images_alone_have_no_labels(tmp_path):
    dataset = open_files(tmp_path, {"10.png": None, "2.png": None})
    assert (dataset.kind, names_of(dataset)) == ("none", ["2.png", "10.png"])


@pytest.mark.parametrize("kept", [10, 200])
def test_an_unreadable_image_raises_only_when_it_is_used(tmp_path, kept):
    image = with_masks(tmp_path, ONE, ONE) / "images/1.png"
    image.write_bytes(image.read_bytes()[:kept])
    good, bad = open_dataset(tmp_path).samples
    assert_array_equal(good.read_mask()[0], ONE)
    with pytest.raises(ImageError, match=r"1\.png"):
        bad.read()


@pytest.mark.parametrize(
    "labels",
    [
        {"flawed_mask.png": ONE, "sound_mask.png": flaws()},
        {"flawed.txt": "0 .5 .5 .2 .2", "sound.txt": ""},
        {"flawed.json": labelme(("crack", "polygon", square(5, 5, 9))), "sound.json": labelme()},
    ],
)
def test_not_labelled_is_not_sound(tmp_path, labels):
    dataset = open_files(tmp_path, dict.fromkeys(["flawed.png", "sound.png", "unseen.png"]) | labels)
    assert [(s.name, len(s.read_boxes())) for s in dataset.samples] == [("flawed.png", 1), ("sound.png", 0)]
    assert "not labelled" in dataset.notes[-1]
    assert "unseen.png" in dataset.notes[-1]
    assert [len(s.read_boxes()) for s in open_dataset(tmp_path, labels="unlabelled-sound").samples] == [1, 0, 0]


def test_a_folder_named_good_needs_no_masks(tmp_path):
    dataset = open_files(tmp_path, {"crack/a.png": None, "good/a.png": None, "masks/crack/a.png": ONE})
    assert_array_equal(masks_of(dataset), [ONE, flaws()])


def test_class_folders(tmp_path):
    dataset = open_files(tmp_path, dict.fromkeys(["good/1.png", "pit/lot 2/1.png", "pit/1.png"]))
    assert dataset.kind == "classes"
    assert [dataset.classes[sample.image_class] for sample in dataset.samples] == ["good", "pit", "pit"]


@pytest.mark.parametrize(
    "table",
    [
        b"image,class\na.png,good\nb.png,Ri\xc3\x9f\nc.png,\n",
        "Lot 7;\r\n\r\nLabel;File Name\r\ngood;A.PNG\r\nRiß;C:\\photos\\b.png\r\n".encode("cp1252"),
        "image\tclass\r\na\tgood\r\nimages/b.png\t Riß \r\n".encode("utf-16"),
        None,
    ],
)
def test_a_table_of_classes_as_excel_saves_it(tmp_path, table):
    write(tmp_path, dict.fromkeys(["images/a.png", "images/b.png", "images/c.png"]))
    if table:
        write(tmp_path, {"labels.csv": table})
    else:
        book = openpyxl.Workbook()
        for row in ["Image", "Class"], ["a.png", "good"], ["b.png", "Riß"]:
            book.active.append(row)
        book.save(tmp_path / "labels.xlsx")
    dataset = open_dataset(tmp_path)
    found = {sample.name: dataset.classes[sample.image_class] for sample in dataset.samples}
    assert found == {"images/a.png": "good", "images/b.png": "Riß"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,class\ngood/1.png,a\ngood/1.png,b", "labelled twice"),
        ("image,class\n1.png,a", "could be good/1.png, pit/1.png"),
        ("good/1.png,a\npit/1.png,b", "headings"),
        ("image,class", "labels no image yet"),
        ("image,class,X,Y,Width,Height\npit/1.png,a,1,1,5,5", "lists boxes"),
    ],
)
def test_a_wrong_table_is_not_replaced_by_folder_names(tmp_path, table, message):
    with pytest.raises(UsageError, match=message):
        open_files(tmp_path, {"good/1.png": None, "pit/1.png": None, "labels.csv": table})


def test_a_table_may_have_lost_its_leading_zeros(tmp_path):
    files = dict.fromkeys(["images/007.png", "images/070.png"]) | {"labels.csv": "image,class\n70,good\n7,pit"}
    dataset = open_files(tmp_path, files)
    assert [dataset.classes[sample.image_class] for sample in dataset.samples] == ["pit", "good"]


def test_a_tag_without_a_shape_does_not_make_an_image_sound(tmp_path):
    files = {f"{tag}.json": labelme(flags={tag: True}) for tag in ("cracked", "OK")}
    files |= {"drawn.json": labelme(("crack", "polygon", square(5, 5, 9)))}
    dataset = open_files(tmp_path, files | dict.fromkeys(["cracked.png", "drawn.png", "OK.png"]))
    assert names_of(dataset) == ["drawn.png", "OK.png"]
    assert "cracked.png" in dataset.notes[-1]


def test_the_most_detailed_labels_are_used_and_equals_must_be_chosen(tmp_path):
    dataset = open_files(tmp_path, {"a.png": None, "a_mask.png": ONE, "a.txt": "0 .5 .5 .2 .2"})
    assert dataset.kind == "masks"
    assert "--labels yolo" in dataset.notes[-1]
    with pytest.raises(UsageError, match="--labels labelme or --labels masks"):
        open_files(tmp_path, {"a.json": labelme(("crack", "polygon", square(5, 5, 9)))})
    assert open_dataset(tmp_path, labels="LabelMe").classes == ("background", "crack")


def test_train_and_test_folders_are_never_mixed(tmp_path):
    for split in "train", "val":
        write(tmp_path, {f"images/{split}/a.png": None, f"labels/{split}/a.txt": "0 .5 .5 .2 .2"})
    with pytest.raises(UsageError, match=r"--list .* images/train or images/val"):
        open_dataset(tmp_path)
    assert names_of(open_files(tmp_path, {"list.txt": "images/val"}, listing="list.txt")) == ["images/val/a.png"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_picks_images(tmp_path, encoding):
    write(with_masks(tmp_path, ONE, ONE, ONE), {"images/Öl.png": None, "masks/Öl.png": ONE, "images/new.png": None})
    text = '# Chosen\r\n.\\images\\2.png\r\n\r\n"images/Öl.png" \r\n0\r\n'
    dataset = open_files(tmp_path, {"list.txt": text.encode(encoding)}, listing=tmp_path / "list.txt")
    assert names_of(dataset) == ["images/0.png", "images/2.png", "images/Öl.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("good/1.png\ngood/2.png", "line 2: .* has no image good/2.png"), ("1.png", "could be"), ("\n", "no images")],
)
def test_a_wrong_list_is_refused(tmp_path, text, message):
    files = dict.fromkeys(["good/1.png", "pit/1.png", "pit/2.png"]) | {"list.txt": text}
    with pytest.raises(UsageError, match=message):
        open_files(tmp_path, files, listing="list.txt")


def test_groups_come_from_groups_csv(tmp_path):
    dataset = open_files(with_masks(tmp_path, ONE, ONE, ONE), {"groups.csv": "image;group\n0.png;A\nimages/2.png;A"})
    assert [sample.group for sample in dataset.samples] == ["A", "images/1.png", "A"]


def test_a_label_file_cannot_lead_outside_the_folder(tmp_path):
    outside = write(tmp_path, {"secret.png": None, "data/a.png": None}) / "secret.png"
    shape = ("crack", "polygon", square(5, 5, 9))
    files = {"a.json": labelme(shape), "b.json": labelme(shape, imagePath="../secret.png")}
    dataset = open_files(tmp_path / "data", files | {"c.json": labelme(shape, imagePath=str(outside))})
    assert [sample.path for sample in dataset.samples] == [tmp_path / "data/a.png"]
    assert "does not hold: ../secret.png" in dataset.notes[-1]


def test_a_link_that_leads_in_a_circle_is_passed_over(tmp_path):
    (with_masks(tmp_path, ONE) / "images/again").symlink_to(tmp_path)
    assert names_of(open_dataset(tmp_path)) == ["images/0.png"]


def test_equal_names_are_told_apart_by_their_folders(tmp_path):
    catalogue = Catalogue(tmp_path, (f"part {number}/images/front.png" for number in np.arange(50)))
    assert catalogue.find(r"D:\lab\Part 7\front.jpg") == ["part 7/images/front.png"]
    assert catalogue.namesakes("masks/part 7/front") == ["part 7/images/front.png"]
    assert len(catalogue.find("front.png")) == 50
