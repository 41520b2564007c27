import csv

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.errors import UsageError
from flawlens.formats.tables import decimal_mark, parse_number, read_table, write_table

COLUMNS = [("image", "file name"), "class"]
ROWS = [{"image": "Stoß, 1.png", "class": "Riß"}, {"image": "007", "class": "ok"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        'image,class\n"Stoß, 1.png",Riß\n007,ok',
        "sep=;\r\nFile_Name;CLASS;\r\nStoß, 1.png;Riß;\r\n;;\r\n 007 ;ok;\r\n",
        "Batch 4, line 2\r\r\tClass\tImage\r\tRiß\tStoß, 1.png\r\tClass\tImage\r\tok\t007\r",
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "a.csv", COLUMNS) == ROWS


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["Image", "Class", "Load"], ["a.png", 2.0, 1.5], [12, "ok"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    rows = read_table(tmp_path / "a.xlsx", COLUMNS)
    assert rows == [{"image": "a.png", "class": "2", "Load": "1.5"}, {"image": "12", "class": "ok", "Load": ""}]
    assert [row.line for row in rows] == [4, 5]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"picture;kind\na;b", "headings 'image' or 'file name' and 'class'.*picture, kind"),
        (b"image,class,Class\na,b,c", "more than one column"),
        (b"image,class\na,1.png,ok", "row 2, has more cells"),
        (b'image,class\n"a.png,ok\nb.png,ok\n', "quot"),
        (b"PK\x03\x04broken", "damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Save it as CSV"),
    ],
)
def test_unusable_table_names_the_cause(tmp_path, data, cause):
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(UsageError, match=rf"a\.csv.*{cause}"):
        read_table(tmp_path / "a.csv", COLUMNS)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1,234,567", 1234567),
        ("1\N{NO-BREAK SPACE}234,567", 1234.567),
        ("1'234", 1234),
        ("\N{MINUS SIGN}1,5E+03", -1500),
    ],
)
def test_numbers(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["1,234", "", "nan", "1e999", "12 MPa", "1_000", "1,2,3", "1.2.3", "#DIV/0!"])
def test_doubtful_numbers_are_refused(text):
    with pytest.raises(UsageError, match="Row 3 holds"):
        parse_number(text, where="Row 3")


def test_a_column_settles_its_ambiguous_cells():
    assert parse_number("45,678", decimal=decimal_mark(["45,678", "51,2"])) == 45.678
    assert parse_number("1.234", decimal=decimal_mark(["1.234", "987,5"])) == 1234
    assert parse_number("45,678", decimal=decimal_mark(["45,678", "51.2"])) == 45678
    assert decimal_mark(["1,5", "2.5"]) is None


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"))
def test_numbers_read_back(number, mark):
    assert parse_number(repr(number).replace(".", mark), decimal=mark) == number


def test_text_never_becomes_a_formula(tmp_path):
    rows = [{"image": "=1+1.png", "class": "@süd", "x": -1.5}, ("-a.png", " +b", np.float32("nan"))]
    write_table(tmp_path / "a.csv", ["image", "class", "x"], rows)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [["./=1+1.png", "'@süd", "-1.5"], ["./-a.png", "' +b", ""]]
    assert read_table(tmp_path / "a.csv", ["class"])[0]["class"] == "@süd"


@given(st.lists(st.text('aü中 ,;"=-', min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_written_text_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(path, ["class", "n"], [(name, 1) for name in names])
    assert [row["class"] for row in read_table(path, ["class", "n"])] == names
