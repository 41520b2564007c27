import os
import sqlite3
from contextlib import closing

import pytest
from line import rows

from flawlens.api.record import record
from flawlens.errors import UsageError
from flawlens.report.ledger import Ledger
from flawlens.report.ledger_tables import LedgerTables

ABOUT = {"model_hash": "m", "runtime": "openvino", "product_version": "1", "rules": {"file": "r.toml", "hash": "r"}}


def image(name="a.png", **totals):
    found = {"totals": totals, "findings": [{"score": 0.9}], "bands": [{"width_max_px": 3}]}
    return {"image": name, "file_hash": "f", "verdict": "reject"} | found


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "record.sqlite") as opened:
        yield opened


def test_reviews_are_kept_and_the_latest_is_exported_as_text(ledger, tmp_path):
    number = ledger.add(ABOUT, image("=a'); --.png", findings=1))
    ledger.review(number, reviewer="A", verdict="reject")
    ledger.review(number, reviewer="@B", verdict="accept", comment="=1+1")
    ledger.review(number, reviewer="C", verdict="flaw", finding=0)
    assert [review["overrules"] for review in ledger.reviews(number)] == [False, True, False]
    record(tmp_path, tmp_path / "record.csv")
    (row,) = rows(tmp_path / "record.csv")
    expected = {"image": "./=a'); --.png", "verdict": "reject", "review": "accept", "reviewer": "'@B"}
    assert (expected | {"review_comment": "'=1+1", "rules_hash": "r", "findings": "1"}).items() <= row.items()
    with pytest.raises(UsageError, match="exists"):
        record(tmp_path, tmp_path / "record.csv")
    with pytest.raises(UsageError, match="cannot be written"):
        record(tmp_path, tmp_path / "record.csv/a.csv")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reviewer": " "}, "name"),
        ({"verdict": "accept"}, "comment"),
        ({"verdict": "fine"}, "Choose accept or reject"),
        ({"verdict": "flaw", "finding": 1}, "no finding 1"),
        ({"number": 2}, "no entry 2"),
    ],
)
def test_incomplete_reviews_are_refused(ledger, change, cause):
    with pytest.raises(UsageError, match=cause):
        ledger.review(**{"number": ledger.add(ABOUT, image()), "reviewer": "A", "verdict": "reject"} | change)


def test_a_transaction_is_kept_whole_or_not_at_all(ledger):
    with pytest.raises(KeyboardInterrupt), ledger.transaction():
        ledger.set_mark("a", 1)
        ledger.add(ABOUT, image())
        raise KeyboardInterrupt
    assert (ledger.mark("a"), list(ledger.entries())) == (None, [])


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("Not a database, but somebody's notes.")
    with Ledger(tmp_path / "newer"):
        pass
    for name, statement in {"newer": "PRAGMA user_version = 2", "foreign": "CREATE TABLE a (b)"}.items():
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(statement)
    for name, cause in {"text": "not a database", "newer": "format 2", "foreign": "another program"}.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(UsageError, match=cause):
            Ledger(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_tables_follow_the_record_whatever_happened_to_them(ledger, tmp_path):
    tables, path = LedgerTables(ledger, tmp_path), tmp_path / "images.csv"
    accidents = [lambda: None, lambda: None, path.unlink, lambda: path.write_bytes(path.read_bytes() + b"half a r")]
    for number, (accident, unit) in enumerate(zip(accidents, ("px", "mm2", "px", "px"), strict=True)):
        accident()
        ledger.add(ABOUT, image(f"{number}.png", **{f"area_{unit}": 1}))
        tables.update()
    for name in ("ä.png", "ö.png"):
        ledger.add(ABOUT, image(name))
        tables.update()
    assert [row["image"][0] + row["area_mm2"] for row in rows(path)] == ["0", "11", "2", "3", "ä", "ö"]
    assert path.read_text("utf-8").count("\ufeff") == 1
    assert [row["number"] for row in rows(tmp_path / "findings.csv")] == list("123456")
    assert [row["width_max_px"] for row in rows(tmp_path / "bands.csv")] == ["3"] * 6
    path.write_bytes(path.read_bytes().replace(b"reject", b"accept"))
    os.utime(path, (0, 0))
    tables.update()
    assert {row["verdict"] for row in rows(path)} == {"reject"}
