"""The tables of a results folder. Findings wait on disk until the last image, so memory does not grow with them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from flawlens.findings import Finding
from flawlens.formats.masks import read_painting
from flawlens.formats.tables import write_table
from flawlens.outputs import merge_into
from flawlens.report.records import RESULTS_FILE, Record
from flawlens.report.rows import read_rows

FORMAT_VERSION = 1
IMAGE_COLUMNS = ("image", "verdict", "class", "score", "error", "reason")
FINDING_COLUMNS = ("image", "class", "score", "x_min", "y_min", "x_max", "y_max")

Waiting = tuple[Path, Path]
"""The folder of an image's files, and the file of its findings."""


class ResultsFolder:
    """Call `add` in the order of the images, and `finish` once."""

    def __init__(self, root: Path, classes: Sequence[str], *, with_coco: bool) -> None:
        self._root, self._classes, self._with_coco = root, classes, with_coco
        self._records: list[Record] = []
        self._waiting: list[tuple[Record, Path, Path]] = []

    def add(self, record: Record, waiting: Waiting | None) -> None:
        self._records.append(record)
        if waiting:
            self._waiting.append((record, *waiting))

    def finish(self, about: Record, parts: list[Record], scores: dict[str, Any]) -> None:
        # Which columns exist is known only at the end: a batch may mix images with and without a pixel size.
        columns = [*IMAGE_COLUMNS, *["rule"] * bool(about["rules"]), *["part"] * bool(parts)]
        columns += _keys(record["totals"] for record in self._records)
        columns += ["mask"] * (about["task"] not in ("detect", "classify"))
        # In the table, "findings" is a count, which an image that failed does not have.
        images = (record | {"findings": None} | record["totals"] for record in self._records)
        write_table(self._root / "images.csv", columns, images)
        firsts = (row for _, _, rows in self._waiting for row in islice(read_rows(rows), 1))
        write_table(self._root / "findings.csv", _keys([FINDING_COLUMNS, *firsts]), self._findings())
        if bands := [{"image": record["image"]} | band for record in self._records for band in record["bands"]]:
            write_table(self._root / "bands.csv", _keys(bands), bands)
        if parts:
            write_table(self._root / "parts.csv", list(parts[0]), parts)
        if self._with_coco:
            self._write_coco()
        head = {"format_version": FORMAT_VERSION} | about
        if scores:
            (self._root / "scores.json").write_text(_json(head | scores, indent=1), "utf-8")
        self._write_json(head | {"parts": parts})
        # Last, since up to here a full disk leaves every image as it was, ready to be resumed.
        for _, files, _ in self._waiting:
            merge_into(files, self._root)

    def _findings(self) -> Iterator[Record]:
        for record, _, rows in self._waiting:
            for row in read_rows(rows):
                row["image"] = record["image"]
                yield row

    def _write_json(self, head: Record) -> None:
        rows_of = {id(record): rows for record, _, rows in self._waiting}
        with (self._root / RESULTS_FILE).open("wb") as file:
            file.write(_json(head, indent=1).removesuffix("\n}").encode() + b',\n "images": [\n')
            for index, record in enumerate(self._records):
                file.write(b"," * bool(index))
                if id(record) not in rows_of:
                    file.write(_json(record).encode() + b"\n")
                    continue
                file.write(_json(record).removesuffix("}").encode() + b', "findings": [\n')
                with rows_of[id(record)].open("rb") as rows:
                    file.write(rows.readline())
                    file.writelines(b"," + line for line in rows)
                file.write(b"]}\n")
            file.write(b"]}\n")

    def _write_coco(self) -> None:
        from flawlens.formats.labels.export import Boxes, CocoWriter

        coco = CocoWriter(self._classes)
        for record, files, rows in self._waiting:
            if "mask" in record:
                labels: Any = read_painting(files / record["mask"]).values
            else:
                labels = Boxes([self._box(row) for row in read_rows(rows)], tuple(record["shape"]))
            coco.add(record["export"].removeprefix("coco/"), labels)
        (self._root / "coco").mkdir()
        coco.write(self._root / "coco/annotations.json")

    def _box(self, row: Record) -> Finding:
        corners = ((row[f"y_{end}"], row[f"x_{end}"]) for end in ("min", "max"))
        return Finding(self._classes.index(row["class"]), row["score"], *corners, {})  # type: ignore[call-arg, arg-type]


def _keys(rows: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _json(value: Any, *, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False, default=str)
