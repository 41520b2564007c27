"""The files of a results folder. Records wait on disk until the last image, so memory does not grow with them."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.errors import UsageError
from flawlens.findings import Band, Inspection
from flawlens.formats.masks import write_image, write_mask
from flawlens.formats.tables import write_table
from flawlens.report.records import RESULTS_FILE, Record
from flawlens.scan import Scan

FORMAT_VERSION = 1
EXPORTS = ("coco", "labelme")
IMAGE_COLUMNS = ("image", "verdict", "class", "score", "error", "reason")
FINDING_COLUMNS = ("image", "class", "score", "x_min", "y_min", "x_max", "y_max")


class ResultsFolder:
    """Call `write_maps` from any thread, `add` in the order of the images, and `finish` once."""

    def __init__(self, root: Path, classes: Sequence[str], *, probabilities: bool, export: str | None) -> None:
        if export not in (None, *EXPORTS):
            raise UsageError(f"Results cannot be exported as {export}. Choose {' or '.join(EXPORTS)}.")
        self._root, self._classes, self._probabilities, self._export = root, classes, probabilities, export
        self._spool = root / "records.unfinished"
        self._spool.touch()
        # Which columns exist is known only at the end: a batch may mix images with and without a pixel size.
        self._columns = {
            "totals": {},
            "findings": dict.fromkeys(FINDING_COLUMNS),
            "bands": dict.fromkeys(("image", "class")),
        }
        if export == "coco":
            from flawlens.formats.labels.export import CocoWriter

            self._coco = CocoWriter(classes)

    def write_maps(self, stem: str, scan: Scan, inspection: Inspection) -> Record:
        """Write the files of one image; gives their paths inside the folder, for its record."""
        files: Record = {}
        if inspection.mask is not None:
            files["mask"] = f"masks/{stem}.png"
            write_mask(self._path(files["mask"]), inspection.mask, spacing=inspection.spacing)
        if self._probabilities:
            for number, plane in enumerate(inspection.probabilities, start=1):
                path = self._class_path("probabilities", number, f"{stem}.png")
                write_image(path, plane, spacing=inspection.spacing)
        for band in inspection.bands:
            _write_profile(self._class_path("profiles", band.class_number, f"{stem}.csv"), band)
        if self._export:
            files["export"] = self._write_for_correction(stem, scan, inspection)
        return files

    def add(self, record: Record) -> None:
        self._columns["totals"] |= record["totals"]
        for table in ("findings", "bands"):
            for row in record[table]:
                self._columns[table] |= row
        with self._spool.open("a", encoding="utf-8") as spool:
            spool.write(_json(record) + "\n")

    def finish(self, about: Record, parts: list[Record], scores: dict[str, Any]) -> None:
        columns = [*IMAGE_COLUMNS, *["rule"] * bool(about["rules"]), *["part"] * bool(parts), *self._columns["totals"]]
        columns += ["mask"] * (about["task"] != "detect")
        self._write_table("images.csv", columns, (record | record["totals"] for record in self._records()))
        self._write_table("findings.csv", self._columns["findings"], self._rows("findings"))
        if len(self._columns["bands"]) > 2:
            self._write_table("bands.csv", self._columns["bands"], self._rows("bands"))
        if parts:
            self._write_table("parts.csv", parts[0], parts)
        if self._export == "coco":
            self._coco.write(self._path("coco/annotations.json"))
        head = {"format_version": FORMAT_VERSION} | about
        if scores:
            (self._root / "scores.json").write_text(_json(head | scores, indent=1), "utf-8")
        with (
            (self._root / RESULTS_FILE).open("w", encoding="utf-8") as file,
            self._spool.open(encoding="utf-8") as spool,
        ):
            file.write(_json(head | {"parts": parts}, indent=1).removesuffix("\n}") + ',\n "images": [\n')
            file.writelines(("," if index else "") + line for index, line in enumerate(spool))
            file.write("]}\n")
        self._spool.unlink()

    def _path(self, name: str) -> Path:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _class_path(self, folder: str, class_number: int, name: str) -> Path:
        """With several classes each gets a folder, named by its number because its name may be no file name."""
        return self._path(f"{folder}/{class_number}/{name}" if len(self._classes) > 2 else f"{folder}/{name}")

    def _records(self) -> Iterator[Record]:
        with self._spool.open(encoding="utf-8") as spool:
            yield from map(json.loads, spool)

    def _rows(self, table: str) -> Iterator[Record]:
        return ({"image": record["image"]} | row for record in self._records() for row in record[table])

    def _write_table(self, name: str, columns: Iterable[str], rows: Iterable[Record]) -> None:
        write_table(self._root / name, list(columns), rows)

    def _write_for_correction(self, stem: str, scan: Scan, inspection: Inspection) -> str:
        """The image goes beside its labels, so that a labelling tool opens the folder and `train` takes it back."""
        folder = "coco/images" if self._export == "coco" else "labelme"
        if scan.source and scan.source.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"):
            name = f"{folder}/{stem}{scan.source.suffix}"
            shutil.copyfile(scan.source, self._path(name))
        else:
            name = f"{folder}/{stem}{'.png' if scan.dtype == np.uint8 else '.tif'}"
            write_image(self._path(name), np.asarray(scan), spacing=scan.spacing)
        from flawlens.formats.labels.export import Boxes, write_labelme

        labels = Boxes(inspection.findings, scan.grid) if inspection.mask is None else inspection.mask
        if self._export == "coco":
            self._coco.add(name.removeprefix("coco/"), labels)
        else:
            write_labelme(self._path(f"labelme/{stem}.json"), self._root / name, labels, self._classes)
        return name


def _write_profile(path: Path, band: Band) -> None:
    # One formatting call for the whole table: row by row, this took as long as measuring the image.
    numbers = tuple(np.column_stack([band.positions, band.widths]).ravel().tolist())
    path.write_text(f"position_{band.unit},width_{band.unit}\n" + "%.7g,%.5g\n" * len(band.widths) % numbers, "ascii")


def _json(value: Any, *, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False, default=str)
