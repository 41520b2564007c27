"""The pictures of an evaluation by cells. cells.html shows them."""

import heapq
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageColor

from flawlens.evaluation.cells import COUNTS, Cells, CellScore, cell_rates
from flawlens.inference.decoding import classify
from flawlens.report import charts
from flawlens.report.pictures import embedded, scaled, shrink_marks
from flawlens.report.records import ImageResult, Record

MOST_IMAGES = 12
MOST_CELLS_A_SIDE = 1000
COLOURS = {"not labelled": "#dde2e8", "found": "#1b2530", "false call": "#1f6fe0", "missed": "#e0261c"}


def cell_figures(scores: Record, images: Sequence[ImageResult]) -> Record:
    """A chart per class, and the maps of the images with the most wrong cells."""
    thresholds = [each["threshold"] for each in scores["classes"].values()]
    scored = [(image.name, image.comparison.cells) for image in images if isinstance(image.comparison, CellScore)]
    worst = heapq.nlargest(MOST_IMAGES, scored, key=lambda pair: pair[1].counts(thresholds)[:, 1:].sum())
    return {
        "charts": {name: _chart(each) for name, each in scores["classes"].items() if each["flaws"]},
        "colours": COLOURS,
        "maps": [{"name": name} | _maps(cells, thresholds) for name, cells in worst],
    }


def _chart(scores: Record) -> Markup:
    def points(counts: Record) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        rates = cell_rates(*(np.atleast_1d(counts[key]) for key in COUNTS))
        return {key.replace("_", " "): (np.atleast_1d(counts["threshold"]), 100 * rate) for key, rate in rates.items()}

    lines = points(scores["cell_curve"])
    return charts.scatter(points(scores), lines=lines, x_label="threshold", y_label="%", y_span=(0, 100))


def _maps(cells: Cells, thresholds: Sequence[float]) -> Record:
    called, flawed = classify(cells.probabilities, thresholds), cells.truth > 0
    size = scaled(called.shape, MOST_CELLS_A_SIDE / max(called.shape))
    # Later kinds lie on top, and win when cells are merged to fit the page.
    marks = [~cells.valid, flawed, ~flawed & (called > 0) & cells.valid, flawed & (called != cells.truth)]
    kinds = np.max([marked * np.uint8(number) for number, marked in enumerate(marks, 1)], 0)
    colours = np.array([ImageColor.getrgb(colour) for colour in ("white", *COLOURS.values())], np.uint8)
    pictures = {
        "Labels": colours[shrink_marks(np.where(flawed, 2, ~cells.valid).astype(np.uint8), size)],
        "Probability": 255 - shrink_marks(cells.probabilities.max(0), size),
        "Calls": colours[shrink_marks(kinds, size)],
    }
    return {
        "counts": dict(zip(COUNTS, cells.counts(thresholds).sum(0).tolist(), strict=True)),
        "pictures": {title: embedded(Image.fromarray(picture), "png") for title, picture in pictures.items()},
    }
