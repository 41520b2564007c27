import openpyxl
import pytest
from labelled import open_files, write

from flawlens.datasets.groups import read_groups
from flawlens.errors import UsageError

IMAGES = dict.fromkeys(["images/a.png", "images/b.png", "images/Größe 3.png"])
EXPECTED = {"images/a.png": "Rad 1", "images/b.png": "Rad 1", "images/Größe 3.png": "2"}


@pytest.mark.parametrize(
    "table",
    [
        "image,group\nimages/a.png,Rad 1\nimages/b.png,Rad 1\nimages/Größe 3.png,2\n",
        "Parts;\r\n;\r\nPart;Image\r\nRad 1;a\r\nRAD\xa01 ;B.PNG\r\n2;Größe 3\r\n;\r\n".encode("cp1252"),
        "image\tspecimen\nC:\\set\\images\\a.png\tRad 1\n./b.png\tRad 1\nGro\u0308ße 3.png\t2".encode("utf-16"),
    ],
    ids=["plain", "German Excel", "other computers"],
)
def test_groups_as_people_save_them(tmp_path, table):
    assert read_groups(write(tmp_path, IMAGES | {"Groups.CSV": table})) == EXPECTED


def test_a_workbook_with_numbers_for_groups(tmp_path):
    book = openpyxl.Workbook()
    for row in [("image", "group"), ("a.png", "Rad 1"), ("b.png", "Rad 1"), ("Größe 3.png", 2.0)]:
        book.active.append(row)
    book.save(tmp_path / "groups.xlsx")
    assert read_groups(write(tmp_path, IMAGES)) == EXPECTED


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("image,group\na.png,1\na.png,2", "puts images/a.png in both 1 and 2"),
        ("image,group\nx.png,1", "names images that are not there: x.png"),
        ("image,batch\na.png,1", "no row with the headings"),
    ],
)
def test_a_table_that_would_let_a_part_cross_the_split_is_refused(tmp_path, table, cause):
    with pytest.raises(UsageError, match=cause):
        read_groups(write(tmp_path, IMAGES | {"groups.csv": table}))


def test_an_image_without_a_group_stands_alone_and_is_noted_like_a_stale_row(tmp_path):
    for row, note in [("b,", "no group for b"), ("gone,1", "not there: gone")]:
        dataset = open_files(tmp_path, IMAGES | {"groups.csv": f"image,group\na,1\n{row}"})
        assert [sample.group for sample in dataset.samples] == ["1", "images/b.png", "images/Größe 3.png"]
        assert note in dataset.notes[-1]


def test_a_table_in_a_sub_folder_names_the_images_beside_it(tmp_path):
    files = {"monday/1.png": None, "friday/1.png": None, "friday/groups.csv": "image,group\n1.png,wheel"}
    assert [sample.group for sample in open_files(tmp_path, files).samples] == ["wheel", "monday/1.png"]
