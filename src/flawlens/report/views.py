"""What the report's viewer shows of one image: a picture within a pixel budget, and close-ups at native detail."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from flawlens.blocks import Window, window_shape
from flawlens.evaluation.comparison import Comparison
from flawlens.findings import Band, Inspection
from flawlens.report import charts, gallery
from flawlens.report.maps import Layer
from flawlens.report.marks import Mark, extent, outlines, singled_out
from flawlens.report.pictures import css_colour, data_uri, scaled, shrink, shrink_marks, stencil, veil, viewable
from flawlens.report.rows import FindingRows
from flawlens.scan import Pixels, Scan

if TYPE_CHECKING:
    from flawlens.measure.rules.verdicts import Judgement

View = dict[str, Any]
Reader = Callable[[Window], np.ndarray]

PAGE_PIXELS = 64_000_000
MOST_PICTURES = 1000
LARGEST_PICTURE = 4_200_000
# Browsers refuse longer pictures.
LONGEST_SIDE = 16_000
CLOSE_UP_SIDES = (48, 256)
MOST_FINDINGS = 20_000
MOST_FINDINGS_OF_A_VOLUME = 2000
BAND_PIXELS = 2**23
SAMPLED_VALUES = 100_000


@dataclass(frozen=True)
class Viewer:
    """Shares the page's pixel budget between `image_count` images."""

    classes: Sequence[str]
    thresholds: Sequence[float]
    image_count: int

    def view(
        self,
        scan: Scan,
        inspection: Inspection,
        comparison: Comparison | None,
        judgement: "Judgement | None",
        rows: FindingRows,
    ) -> View:
        """Besides the pictures: the sizes of all findings by class, and the rows of the largest."""
        listed = max(100, MOST_FINDINGS // self.image_count)
        if volume := inspection.volume:
            from flawlens.report.volume import inspection_view  # Numba, which an image need not wait for.

            view = inspection_view(scan.pixels, inspection, self.classes)
            numbers, sizes = volume.findings.class_numbers, volume.findings.voxels * math.prod(scan.spacing or (1,))
            listed = min(listed, MOST_FINDINGS_OF_A_VOLUME)
        else:
            view, key = self._pictures(scan, inspection, comparison, judgement), size_key(2, scan.spacing)
            numbers = np.array([finding.class_number for finding in inspection.findings])
            sizes = np.array([finding.measures[key] for finding in inspection.findings])
        return view | {
            "gallery": gallery.tiles(scan, comparison.faults, self.image_count) if comparison else [],
            "sizes": {name: sizes[numbers == number].tolist() for number, name in enumerate(self.classes) if number},
            "largest": [rows[number] for number in np.argsort(-sizes, kind="stable")[:listed].tolist()],
        }

    def _pictures(
        self, scan: Scan, inspection: Inspection, comparison: Comparison | None, judgement: "Judgement | None"
    ) -> View:
        budget = min(PAGE_PIXELS // min(self.image_count, MOST_PICTURES), LARGEST_PICTURE)
        scale = min(1, math.sqrt(budget / math.prod(scan.grid)), LONGEST_SIDE / max(scan.grid))
        scale = 1 if scale > 0.9 else scale  # Resampling would blur more than it saves.
        photo = _photo(scan)
        windows = [(tuple(slice(0, length) for length in scan.grid), scale)]

        faults = singled_out(comparison, judgement)
        close_ups: list[dict[str, Any]] = []
        spent = 0
        for mark in _worth_a_look(inspection, faults, 12 if self.image_count <= 200 else 4):
            window = _around(mark, scan.grid)
            if scale < 1:
                spent += math.prod(part.stop - part.start for part in window)
                if close_ups and spent > budget / 2:
                    continue
                windows.append((window, 1))
            close_ups.append({"mark": mark, "box": _box(window)})
        return {
            "scale": scale,
            "spacing": inspection.spacing,
            "pictures": [self._layers(photo, inspection, comparison, *window) for window in windows],
            "faults": faults,
            **outlines(inspection, comparison, judgement),
            "closeUps": close_ups,
            "profile": self._profile(inspection.bands, comparison.true_bands if comparison else []),
        }

    def _layers(
        self, photo: Reader, inspection: Inspection, comparison: Comparison | None, window: Window, scale: float
    ) -> dict[str, Any]:
        size = scaled(window_shape(window), scale)

        def by_class(mask: Pixels | None) -> dict[int, str]:
            if mask is None:
                return {}
            small = _shrunk(mask.__getitem__, window, size, shrink_marks)
            return {n: stencil(marked) for n in range(1, len(self.classes)) if (marked := small == n).any()}

        layers = {
            "box": _box(window),
            "photo": data_uri(_shrunk(photo, window, size, shrink), quality=90 if scale == 1 else 70),
            "called": by_class(inspection.mask),
            "truth": by_class(comparison.truth) if comparison else {},
        }
        if inspection.probabilities is not None:
            planes = (Layer(inspection.probabilities, number) for number in range(len(self.thresholds)))
            maps = [_shrunk(plane.__getitem__, window, size, shrink_marks) for plane in planes]
            if inspection.mask is None:  # A classifier's maps show where it looked.
                return layers | {"heat": veil(np.maximum.reduce(maps))}
            uncertain = [
                cv2.inRange(plane, round(127.5 * threshold), round(127.5 * (1 + threshold)))  # type: ignore[call-overload]
                for plane, threshold in zip(maps, self.thresholds, strict=True)
            ]
            layers["probability"] = data_uri(np.maximum.reduce(maps), quality=60)
            layers["uncertain"] = stencil(np.maximum.reduce(uncertain) > 0)
        if comparison and comparison.valid is not None:
            layers["unlabelled"] = stencil(shrink_marks(comparison.valid[window], size) == 0)
        return layers

    def _profile(self, called: Sequence[Band], true: Sequence[Band]) -> str | None:
        if not called:
            return None
        bands = {f"{self.classes[band.class_number]}, as labelled": band for band in true}
        colours = dict.fromkeys(bands, "#5b6877")
        for band in called:
            name = self.classes[band.class_number]
            bands[name], colours[name] = band, css_colour(band.class_number)
        points = 1200 if self.image_count <= 100 else 120
        curves = {name: charts.envelope(np.array([b.positions, b.widths]), points) for name, b in bands.items()}
        return charts.line(
            {name: (positions, widths) for name, (positions, widths) in curves.items()},
            x_label=f"position along the edge ({called[0].unit})",
            y_label=f"band width ({called[0].unit})",
            colours=colours,
            size=(1180, 200),
        )


def size_key(axes: int, spacing: Sequence[float] | None) -> str:
    """The measure by which findings are ranked."""
    return ("area_px", "area_mm2", "volume_px3", "volume_mm3")[2 * (axes == 3) + bool(spacing)]


def _photo(scan: Scan) -> Reader:
    """Gives any window in 8 bits, all stretched alike."""
    step = max(1, round(math.sqrt(math.prod(scan.shape) / SAMPLED_VALUES)))
    sample = None if scan.dtype == np.uint8 else scan.pixels[::step, ::step]
    if sample is not None and scan.channels > 1:
        sample = sample[..., : 3 if scan.channels > 2 else 1]
    return lambda window: viewable(np.asarray(scan.pixels[window]), like=sample)


def _shrunk(read: Reader, window: Window, size: tuple[int, int], shrinker: Callable[..., np.ndarray]) -> np.ndarray:
    """A window at `size`, of which only a band of rows is held at a time."""
    (rows, columns), (height, width) = window, window_shape(window)
    cuts = np.linspace(0, size[0], min(size[0], math.ceil(height * width / BAND_PIXELS)) + 1).round().astype(int)
    sources = rows.start + (cuts * height / size[0]).round().astype(int)
    bands = zip(pairwise(sources.tolist()), np.diff(cuts).tolist(), strict=True)
    return np.concatenate([shrinker(read((slice(*band), columns)), (count, size[1])) for band, count in bands])


def _worth_a_look(inspection: Inspection, faults: Sequence[Mark], count: int) -> list[Mark]:
    """The largest of the marks that are too small to judge in the whole picture; half of them faults, if any."""
    small = CLOSE_UP_SIDES[1] * 2 / 3
    chosen = [mark for mark in faults if extent(mark) <= small][: count // 2]
    shown = {mark[1:] for mark in chosen}
    findings: Any = (("finding", f.class_number, *f.start[::-1], *f.stop[::-1]) for f in inspection.findings)
    others = (mark for mark in findings if extent(mark) <= small and mark[1:] not in shown)
    return chosen + heapq.nlargest(count - len(chosen), others, key=extent)


def _around(mark: Mark, grid: Sequence[int]) -> Window:
    """A square with the mark in its middle, moved where needed to lie inside the image."""
    side = max(CLOSE_UP_SIDES[0], extent(mark) * 3 // 2)
    middles = ((mark[3] + mark[5]) // 2, (mark[2] + mark[4]) // 2)
    starts = [max(0, min(middle - side // 2, length - side)) for middle, length in zip(middles, grid, strict=True)]
    return tuple(slice(start, min(start + side, length)) for start, length in zip(starts, grid, strict=True))


def _box(window: Window) -> list[int]:
    rows, columns = window
    return [columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start]
