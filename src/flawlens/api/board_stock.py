"""The boards that a results folder holds: cut free, with their knots, and without those that cannot be used."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat

from flawlens import formats
from flawlens.api.inspector import file_hash
from flawlens.api.stored_results import read_results
from flawlens.cladding.cutting import find_corners, sides, straightened, without_rim
from flawlens.cladding.layout import Board
from flawlens.cladding.places import zone_counts
from flawlens.cladding.wall import Boards, Wall
from flawlens.console import progress_bar
from flawlens.errors import ImageError, UsageError
from flawlens.formats.masks import read_painting
from flawlens.inference.engine import usable_cores
from flawlens.report.pictures import shrink, viewable
from flawlens.tasks import IMAGE_TASKS

SAMPLES_PER_ZONE = 32
MOST_READERS = 4


class _Finding(BaseModel):
    class_name: str = Field(alias="class")
    x_min: NonNegativeInt
    y_min: NonNegativeInt
    x_max: NonNegativeInt
    y_max: NonNegativeInt


class Inspected(BaseModel):
    image: str
    verdict: str
    part: str | None = None
    source: Path | None = None
    mask: Path | None = None
    shape: tuple[int, ...] = ()
    spacing_mm: tuple[PositiveFloat, ...] | None = None
    file_hash: str | None = None
    pixel_hash: str | None = None
    findings: list[_Finding] = []


class _Results(BaseModel):
    task: str
    classes: list[str]
    images: list[Inspected]


@dataclass(frozen=True)
class Stock:
    """`knots` are the names of the classes that count, by class number. `left_out` gives the reason by image."""

    folder: Path
    images: list[Inspected]
    knots: dict[int, str]
    left_out: dict[str, str]


def read_stock(results: Path, classes: Sequence[str], *, with_review: bool) -> Stock:
    stored = read_results(results, _Results, with_findings=True)
    if stored.task in IMAGE_TASKS:
        raise UsageError(f"{results} does not say where knots are. Inspect with a model that segments or detects.")
    if unknown := [name for name in classes if name not in stored.classes[1:]]:
        raise UsageError(f"{results} has no class {unknown[0]!r}. Choose from: {', '.join(stored.classes[1:])}.")
    knots = {number: name for number, name in enumerate(stored.classes) if number and name in (classes or [name])}
    unfit = {"error": "could not be inspected", "reject": "rejected"}
    unfit |= {} if with_review else {"review": "marked for review; --with-review uses it"}
    unfit_parts = {each.part: unfit[each.verdict] for each in stored.images if each.part and each.verdict in unfit}
    left_out: dict[str, str] = {}
    first: dict[str, str] = {}
    for each in stored.images:
        identities = [key for key in (each.part, each.pixel_hash) if key]
        if each.verdict in unfit:
            left_out[each.image] = unfit[each.verdict]
        elif each.part in unfit_parts:
            left_out[each.image] = f"another view of it: {unfit_parts[each.part]}"
        elif len(each.shape) != 2:
            left_out[each.image] = "a volume"
        elif same := [first[key] for key in identities if key in first]:
            left_out[each.image] = f"the same board as {same[0]}"
        else:
            first |= dict.fromkeys(identities, each.image)
    usable = [each for each in stored.images if each.image not in left_out]
    return Stock(results if results.is_dir() else results.parent, usable, knots, left_out)


def cut_boards(stock: Stock, wall: Wall, photos: Path | None, scale: float) -> list[Board]:
    """With faces at `scale` pixels to the millimetre. `photos` is the folder that holds them now, if they moved."""
    width, height = (max(1, round(side * scale)) for side in wall.boards.size)
    columns, rows = zone_counts(wall)

    def cut(image: Inspected) -> Board:
        photo = _photo(image, photos)
        corners = find_corners(photo)
        x, y = sides(corners * (image.spacing_mm or (1, 1))[::-1]).tolist()
        along_x = wall.boards.photo_axis == "x" if wall.boards.photo_axis else x >= y
        turned = along_x != (wall.boards.direction == "horizontal")
        corners = np.roll(corners, -turned, 0)
        knots = straightened(_knots(stock, image), corners, (columns * SAMPLES_PER_ZONE, rows * SAMPLES_PER_ZONE))
        density = shrink(knots / 255, (rows, columns))
        face = straightened(photo, without_rim(corners, photo), (width, height))
        return Board(image.image, face, density, turned, (x, y) if along_x else (y, x), bool(image.spacing_mm))

    with ThreadPoolExecutor(min(usable_cores(), MOST_READERS)) as readers, progress_bar() as bar:
        try:
            return list(bar.track(readers.map(cut, stock.images), len(stock.images), description="Cutting out"))
        except ImageError as error:
            raise UsageError(str(error)) from error


def _photo(image: Inspected, folder: Path | None) -> np.ndarray:
    paths = [folder / image.image, folder / Path(image.image).name] if folder else [image.source or Path(image.image)]
    present = [path for path in paths if path.is_file()]
    if not present:
        raise UsageError(f"The photo {paths[0]} is not there. Name the folder that holds the photos with --images.")
    for path in present:
        if image.file_hash in (None, file_hash(path)) and (scan := formats.read(path)).grid == image.shape:
            return viewable(np.asarray(scan))
    raise UsageError(f"{present[0]} is not the photo that was inspected as {image.image}. Inspect the boards again.")


def _knots(stock: Stock, image: Inspected) -> np.ndarray:
    """255 on the knots of a mask, or within a detector's boxes."""
    knots = np.zeros(image.shape, np.uint8)
    found = [each for each in image.findings if each.class_name in stock.knots.values()]
    mask = read_painting(stock.folder / image.mask).values if image.mask and found else None
    if mask is not None and mask.shape != image.shape:
        raise UsageError(f"The mask of {image.image} in {stock.folder} has another size. Inspect the boards again.")
    for each in found:
        box = np.s_[each.y_min : each.y_max, each.x_min : each.x_max]
        knots[box] = 255 if mask is None else 255 * np.isin(mask[box], list(stock.knots))
    return knots


def misfits(boards: Sequence[Board], wanted: Boards) -> dict[str, str]:
    """The boards of another size, with the reason. Without a pixel size, those of other proportions than most."""
    usual = float(np.median([board.size[0] / board.size[1] for board in boards]))
    reasons = {}
    for board in boards:
        length, width = board.size
        if board.in_mm and max(abs(length / wanted.length - 1), abs(width / wanted.width - 1)) > wanted.tolerance:
            reasons[board.name] = f"{length:.0f} × {width:.0f} mm, beyond boards.tolerance"
        elif not board.in_mm and abs(length / width / usual - 1) > wanted.tolerance:
            reasons[board.name] = (
                f"{length / width / usual:.0%} of the usual length for its width, beyond boards.tolerance"
            )
    return reasons
