"""Join the bands of a results folder with the user's table of strengths."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from flawlens.api.stored_results import read_results
from flawlens.datasets.catalogue import Catalogue, fold, own_folders
from flawlens.datasets.problems import some
from flawlens.errors import UsageError
from flawlens.formats.labels.table import IMAGE_COLUMN
from flawlens.formats.tables import Row, decimal_mark, parse_number, read_table
from flawlens.measure.runs import connect
from flawlens.measure.strength import Specimen, Study

STRENGTH_HEADING = re.compile(r"strength|stress")
GROUP_HEADING = re.compile(r"(group|specimen|part|sample)([\W_]*(id|name|no|number))?\W*")
NOT_TESTED = {"", "-", "–", "na", "n/a", "#n/a", "nan"}


class _Band(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FiniteFloat]

    class_name: str = Field(alias="class")


class _Image(BaseModel):
    image: str
    verdict: str
    part: str | None = None
    pixel_hash: str | None = None
    bands: list[_Band] = []


class _Results(BaseModel):
    images: list[_Image]


@dataclass(frozen=True)
class _Entry:
    """What the table says about one image. `groups` has a heading and a value for each grouping column."""

    strength: float | None = None
    groups: tuple[tuple[str, str], ...] = ()


def read_study(results: Path, table: Path, *, column: str | None, class_name: str | None) -> Study:
    images = read_results(results, _Results).images
    class_name = _band_class(results, images, class_name)
    measures, left_out = _band_measures(results, images, class_name)
    heading, entries, unmatched = _read_entries(table, column, Catalogue(results, (image.image for image in images)))
    usable = [image for image in images if image.image in measures]
    specimens = _specimens(usable, [entries.get(image.image, _Entry()) for image in usable], measures)
    return Study(class_name, heading, specimens, unmatched, left_out)


def _band_class(results: Path, images: list[_Image], wanted: str | None) -> str:
    names = sorted({band.class_name for image in images for band in image.bands})
    if not names:
        raise UsageError(f"No image in {results} shows a band along an edge. Inspect images of the specimens' edges.")
    if wanted not in names and (wanted or len(names) > 1):
        raise UsageError(f"{results} has bands of {some(map(repr, names), 10)}. Choose one with --class.")
    return wanted or names[0]


def _band_measures(
    results: Path, images: list[_Image], class_name: str
) -> tuple[dict[str, dict[str, float]], dict[str, str]]:
    """The measures of each usable image, and why each other image is left out."""
    measures, left_out = {}, {}
    for image in images:
        band = next((band for band in image.bands if band.class_name == class_name), None)
        if image.verdict in ("error", "review"):
            left_out[image.image] = "could not be inspected" if image.verdict == "error" else "marked for review"
        elif band is None:
            left_out[image.image] = "no band found"
        else:
            measures[image.image] = {key: value for key, value in band if key.startswith("width_")}
    by_units = {tuple(own): name for name, own in measures.items()}
    if len(by_units) > 1:
        raise UsageError(
            f"{results} mixes millimetres and pixels, as in {some(by_units.values())}. Inspect again with --spacing."
        )
    return measures, left_out


def _read_entries(table: Path, column: str | None, catalogue: Catalogue) -> tuple[str, dict[str, _Entry], list[str]]:
    """The heading of the strengths, the entry of each image that the table names, and the rows that match none."""
    rows = read_table(table, [IMAGE_COLUMN, column] if column else [IMAGE_COLUMN])
    if not rows:
        raise UsageError(f"{table} has headings but no rows. Add a row for each image.")
    heading = column or _strength_heading(table, rows[0])
    grouping = [key for key in rows[0] if GROUP_HEADING.fullmatch(fold(key))]
    decimal = decimal_mark(row[heading] for row in rows)
    entries: dict[str, _Entry] = {}
    unmatched = []
    for row in rows:
        where = f"{table}, row {row.line},"
        names = [name for name in catalogue.find(row["image"]) if _in_same_folder(name, row["image"])]
        if len(names) > 1:
            raise UsageError(f"{where} could mean {some(names)}. Write the name as images.csv has it.")
        if not names:
            unmatched.append(f"row {row.line} ({row['image'] or 'no image name'})")
            continue
        groups = tuple((key, fold(row[key])) for key in grouping if row[key])
        entry = _Entry(_strength(row[heading], where, decimal), groups)
        if entries.setdefault(names[0], entry) != entry:
            raise UsageError(f"{where} gives {names[0]} again, with other values. Keep one row for each image.")
    return heading, entries, unmatched


def _strength_heading(table: Path, row: Row) -> str:
    headings = [key for key in row if STRENGTH_HEADING.search(fold(key))]
    if len(headings) != 1:
        raise UsageError(
            f"{table} has the columns {some(map(repr, row), 10)}. Name the one that holds the strengths with --column."
        )
    return headings[0]


def _in_same_folder(name: str, reference: str) -> bool:
    """Batches often reuse file names, so monday/01.png must not stand for tuesday/01.png."""
    return all(fold(a) == fold(b) for a, b in zip(own_folders(name)[::-1], own_folders(reference)[::-1], strict=False))


def _strength(text: str, where: str, decimal: str | None) -> float | None:
    if fold(text) in NOT_TESTED:
        return None
    strength = parse_number(text, where=where, decimal=decimal)
    if strength <= 0:
        raise UsageError(f"{where} gives a strength of {text}. Leave the cell empty for a specimen not tested.")
    return strength


def _specimens(images: list[_Image], entries: list[_Entry], measures: dict[str, dict[str, float]]) -> list[Specimen]:
    """Images with the same groups are one specimen, unless they have several strengths: then they are a batch."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    ties: list[list[Hashable]] = []
    for index, (image, entry) in enumerate(zip(images, entries, strict=True)):
        labels = (image.part,) if image.part else entry.groups
        alike[labels or index].append(index)
        # Without groups, an equal strength is the only sign that two images may show one specimen.
        ties.append([*(labels or [entry.strength]), *entry.groups, image.pixel_hash])
    group = _tied(ties)

    specimens = []
    for indices in alike.values():
        is_batch = len({entries[index].strength for index in indices} - {None}) > 1
        members = defaultdict(list)
        for index in indices:
            members[(entries[index].strength or images[index].image) if is_batch else None].append(index)
        for own in members.values():
            names = tuple(images[index].image for index in own)
            strength = next(filter(None, (entries[index].strength for index in own)), None)
            specimens.append(Specimen(names, group[own[0]], strength, _pooled([measures[name] for name in names])))
    return specimens


def _tied(ties: list[list[Hashable]]) -> list[int]:
    """Number the sets of images that share a tie, directly or through other images."""
    first: dict[Hashable, int] = {}
    links = [(index, first.setdefault(tie, index)) for index, own in enumerate(ties) for tie in own if tie]
    return connect(len(ties), *np.array(links, np.int64).reshape(-1, 2).T).tolist()


def _pooled(views: list[dict[str, float]]) -> dict[str, float]:
    return {key: (max if "_max_" in key else fmean)([view[key] for view in views]) for key in views[0]}
