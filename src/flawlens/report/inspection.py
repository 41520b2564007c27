"""report.html of `inspect` and `evaluate`. However large the batch, it keeps a bounded share and says so."""

import heapq
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from flawlens.report import charts
from flawlens.report.gallery import Gallery
from flawlens.report.judgements import page_context
from flawlens.report.page import write_page
from flawlens.report.pictures import css_colour
from flawlens.report.records import ImageResult, Record
from flawlens.report.views import MOST_FINDINGS, MOST_PICTURES, View, Viewer, size_key

MOST_VOLUMES = 12
SIZE_UNITS = {"area_mm2": "mm²", "area_px": "px", "volume_mm3": "mm³", "volume_px3": "px³"}
UNITS = {
    "mm3": "mm³",
    "px2": "px²",
    "px3": "px³",
    "mm2_per_mm": "mm²/mm",
    "mm": "mm",
    "mm2": "mm²",
    "px": "px",
    "deg": "°",
    "percent": "%",
}


@dataclass(order=True)
class _Shown:
    """An image that has a picture in the report, with its largest findings as (column names, rows)."""

    urgency: tuple[float, ...]
    index: int = field(compare=False)
    view: View = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    findings: list[tuple[Any, ...]] = field(compare=False)


class InspectionReport:
    """Call `add` for every image in order, then `write`. `viewer` makes the views, on any thread."""

    def __init__(self, classes: Sequence[str], thresholds: Sequence[float], *, image_count: int) -> None:
        self.viewer = Viewer(classes, thresholds, image_count)
        self._colours = {name: css_colour(number) for number, name in enumerate(classes) if number}
        self._shown: list[_Shown] = []
        self._volumes: list[_Shown] = []
        self._bands: list[Record] = []
        self._sizes: dict[str, dict[str, array]] = defaultdict(lambda: {name: array("d") for name in self._colours})
        self._notes: Counter[str] = Counter()
        self._spacings: Counter[tuple[float, ...] | None] = Counter()
        self._gallery = Gallery()
        self._count = 0

    def add(self, record: Record, view: View | None) -> None:
        index, self._count = self._count, self._count + 1
        if view is None:
            return
        self._gallery.add(record["image"], record["part"], view.pop("gallery"))
        axes, spacing = len(record["shape"]), record["spacing_mm"] and tuple(record["spacing_mm"])
        for name, sizes in view.pop("sizes").items():
            if sizes:
                self._sizes[size_key(axes, spacing)][name].extend(sizes)
        self._bands += ({"image": index} | band for band in record["bands"])
        self._notes.update(record["notes"])
        self._spacings[spacing] += 1

        largest, totals = view.pop("largest"), record["totals"]
        faults = totals.get("missed", 0) + totals.get("false_calls", 0)
        faults += totals.get("true_class", record["class"]) != record["class"] and "findings" not in totals
        share = totals.get("area_percent" if axes == 2 else "volume_percent", 0)
        urgency = (record["verdict"] == "review", record["verdict"] == "reject", faults, share, -index)
        shown = _Shown(urgency, index, view, tuple(next(iter(largest), ())), [tuple(f.values()) for f in largest])
        kept, most = (self._shown, MOST_PICTURES) if axes == 2 else (self._volumes, MOST_VOLUMES)
        (heapq.heappush if len(kept) < most else heapq.heappushpop)(kept, shown)

    def write(
        self,
        path: Path,
        about: Record,
        validation: Record,
        images: Sequence[ImageResult],
        parts: list[Record],
        scores: Record,
    ) -> None:
        shown, volumes = (sorted(kept, key=lambda image: image.index) for kept in (self._shown, self._volumes))
        # Every image's largest finding comes first, then every second largest, so that the cut spares small images.
        ranks = zip_longest(*([(image, row) for row in image.findings] for image in shown + volumes))
        findings = [
            {"image": image.index} | dict(zip(image.columns, row, strict=True))
            for image, row in islice(filter(None, chain.from_iterable(ranks)), MOST_FINDINGS)
        ]
        tables = {
            "images": _table(_image_row(index, image) for index, image in enumerate(images)),
            "findings": _table(sorted(findings, key=lambda finding: finding["image"])),
            "bands": _table(self._bands),
            "parts": _table(parts),
        }
        write_page(
            path,
            "inspection.html",
            about=about,
            validation=validation,
            images=images,
            verdicts=Counter(image.verdict for image in images),
            finding_count=sum(image.totals.get("findings", 0) for image in images),
            colours=self._colours,
            class_rows=self._class_rows(images),
            figures=self._figures(images),
            notes=self._notes.most_common(5),
            spacings=self._spacings.most_common(),
            shown=shown,
            volumes=volumes,
            tables=tables,
            data={"classes": about["classes"], "colours": self._colours, "names": [image.name for image in images]},
            **page_context(about, validation, images, scores, self._gallery),
        )

    def _class_rows(self, images: Sequence[ImageResult]) -> list[Record]:
        return [
            {
                "name": name,
                "unit": SIZE_UNITS[key],
                "findings": len(areas),
                "images": sum(bool(image.totals.get(f"findings_{name}")) and key in image.totals for image in images),
                "total": sum(areas),
                "median": float(np.median(areas)) if areas else None,
                "largest": max(areas, default=None),
            }
            for key, by_class in self._sizes.items()
            for name, areas in by_class.items()
        ]

    def _figures(self, images: Sequence[ImageResult]) -> dict[str, Markup]:
        """Caption -> chart. Images with and without a pixel size never share an axis."""
        figures = {
            f"{_heading(key).split()[0]} of the findings in {SIZE_UNITS[key]}": charts.histogram(
                by_class, x_label=_heading(key).lower(), y_label="findings", log_x=True, colours=self._colours
            )
            for key, by_class in self._sizes.items()
        }
        if len(images) < 3 or not any(key.startswith("area") for key in self._sizes):
            return figures
        order = np.arange(1, len(images) + 1)
        cover = {
            name: (order, [image.totals.get(f"area_{name}_percent", np.nan) for image in images])
            for name in self._colours
        }
        figures["Area covered, image by image"] = charts.scatter(
            cover, x_label="image number", y_label="share of the image (%)", colours=self._colours
        )
        for name, unit in product(self._colours, ("mm", "px")):
            if bands := [band for band in self._bands if band["class"] == name and f"width_max_{unit}" in band]:
                numbers = [band["image"] + 1 for band in bands]
                widths = {
                    label: (numbers, [band[f"width_{key}_{unit}"] for band in bands])
                    for key, label in (("mean", "mean"), ("p95", "95th percentile"), ("max", "maximum"))
                }
                figures[f"Width of the {name} band in {unit}, image by image"] = charts.scatter(
                    widths, x_label="image number", y_label=f"width ({unit})"
                )
        return figures


def _image_row(index: int, image: ImageResult) -> Record:
    wanted = ("findings", *SIZE_UNITS, "area_percent", "volume_percent", "aperture_mean_mm", "aperture_mean_px")
    wanted += ("porosity_percent", "iou", "found", "missed", "false_calls", "true_class", "verdict_by_labels")
    return (
        {"number": index + 1, "image": index, "verdict": image.verdict, "part": image.part}
        | {"class": image.class_name, "score": image.score}
        | {key: image.totals.get(key) for key in wanted}
        | {"remark": image.error or image.reason}
    )


def _table(records: Iterable[Record]) -> dict[str, Any]:
    """Rows for the page's script, without the columns that are empty throughout."""
    rows = list(records)
    keys = [key for key in dict.fromkeys(chain.from_iterable(rows)) if any(row.get(key) is not None for row in rows)]
    return {
        "keys": keys,
        "headings": [_heading(key) for key in keys],
        "rows": [[float(f"{v:.5g}") if isinstance(v := row.get(key), float) else v for key in keys] for row in rows],
    }


def _heading(key: str) -> str:
    """width_max_mm becomes "Width max (mm)"."""
    words = re.sub(f"_({'|'.join(UNITS)})$", lambda unit: f" ({UNITS[unit[1]]})", key).replace("_", " ")
    return {"iou": "IoU", "number": "No."}.get(key, words[0].upper() + words[1:])
