"""Measure the pore space of masks that a user already has."""

import json
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from flawlens import formats
from flawlens.api.inputs import Input, gather, output_stems
from flawlens.api.windows import parse_window
from flawlens.blocks import Window
from flawlens.console import progress_bar, say
from flawlens.errors import ImageError
from flawlens.formats.arrays import each_window, is_read_at_once
from flawlens.formats.lazy import derived
from flawlens.formats.masks import read_painting
from flawlens.formats.tables import write_table
from flawlens.inference import budget
from flawlens.inference.porous import PORE, left_out, pore_space
from flawlens.measure.pores import measure_pores
from flawlens.outputs import new_folder
from flawlens.report.page import REPORT_FILE, write_page
from flawlens.report.pores import pores_view, write_pores
from flawlens.report.records import Record
from flawlens.report.rows import tidy
from flawlens.scan import Pixels, Scan
from flawlens.version import __version__

FORMAT_VERSION = 1
MOST_SHOWN = 12
PAINTED = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")
SAMPLED_SLICES, SAMPLED_SIDE = 16, 1024


@dataclass(frozen=True)
class PoreResults:
    """`rows` are those of pores.csv, ready for `pandas.DataFrame`; `report` is the page, when a folder was written."""

    rows: list[Record]
    warnings: list[str]
    report: Path | None


def pores(
    masks: Input | Sequence[Input],
    output: str | Path | None = None,
    *,
    pore: float | None = None,
    spacing: str | float | Sequence[float] | None = None,
    stack: bool = False,
    crop: str | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
    memory: str | int | None = None,
) -> PoreResults:
    """Porosity, surface, Euler number and pore sizes of each mask, and for volumes the ways through the pores.

    `pore` is the value of the pores, and all else is solid. It is 0 if a mask holds 0 and one other value, and must
    otherwise be given. `crop` is a box such as "0:200,50:450,:". The other options are those of `flawlens.inspect`.
    """
    read = partial(formats.read, spacing=spacing, stack=stack, raw_shape=raw_shape, raw_dtype=raw_dtype)
    jobs, value = gather(masks, read, stack=stack), float(pore or PORE)
    allowed = budget.block_memory(None if memory is None else budget.parse_memory(memory))
    rows, warnings = [], []
    views: dict[str, Record] = {}
    with new_folder(Path(output)) if output else nullcontext() as folder, progress_bar() as progress:
        stems = output_stems([job.file_name for job in jobs])
        for job, stem in progress.track(list(zip(jobs, stems, strict=True)), description="Measuring"):
            scan = _as_values(job.read())
            box = parse_window(crop or ",".join(":" * len(scan.grid)), scan.grid, "--crop")
            space = pore_space(scan.pixels, box, _pore_value(scan, box, pore))
            measures = measure_pores(space, spacing=scan.spacing, memory=allowed)
            rows.append({"image": job.name} | tidy(measures.totals))
            remarks = list(left_out(measures, allowed))
            if not measures.profile.any():
                remarks.append(f"No pixel has the value {value:g}. If there are pores, give their value with --pore.")
            warnings += [f"{job.name}: {remark}" for remark in remarks]
            if folder:
                write_pores(folder, stem, measures)
            if folder and len(views) < MOST_SHOWN:
                views[job.name] = pores_view(_picture(space), space, 1, measures)
        if folder:
            write_table(folder / "pores.csv", list(dict.fromkeys(key for row in rows for key in row)), rows)
            about = {"format_version": FORMAT_VERSION, "product_version": __version__, "pore": value, "crop": crop}
            (folder / "pores.json").write_text(json.dumps(about | {"warnings": warnings, "masks": rows}, indent=1))
            write_page(folder / REPORT_FILE, "pores.html", rows=rows, views=views, warnings=warnings, pore=value)
    for warning in warnings:
        say(warning)
    return PoreResults(rows, warnings, Path(output) / REPORT_FILE if output else None)


def _as_values(scan: Scan) -> Scan:
    """An image's palette stands for its numbers. Other colours become one number each, with black as 0."""
    if scan.source and is_read_at_once(scan.grid) and scan.source.suffix.lower() in PAINTED:
        painting = read_painting(scan.source)
        if painting.lossy:
            raise ImageError(f"{scan.name} was saved as JPEG, which changes a mask. Save it again as PNG or TIFF.")
        if painting.opaque is not None:
            raise ImageError(f"{scan.name} has transparent pixels, which are neither pore nor solid. Fill them in.")
        if scan.channels > 1 and painting.palette is not None:
            return replace(scan, pixels=painting.values, channels=1)
    if scan.channels > 1:
        digits = 256 ** np.arange(scan.channels)[::-1]
        return replace(scan, pixels=each_window(scan.pixels, scan.name, lambda colours: colours @ digits), channels=1)
    return scan


def _pore_value(scan: Scan, box: Window, given: float | None) -> float:
    most = (SAMPLED_SLICES, SAMPLED_SIDE, SAMPLED_SIDE)[-len(box) :]
    sampled = (slice(s.start, s.stop, math.ceil((s.stop - s.start) / n)) for s, n in zip(box, most, strict=True))
    values = np.unique(scan.pixels[*sampled])
    if given is not None:
        # A boolean or 1-bit mask is read as 0 and 255.
        return 255 if given == 1 and values.tolist() in ([0, 255], [255]) else given
    if np.count_nonzero(values != PORE) > 1:
        listed = ", ".join(f"{value:.8g}" for value in values[:6].tolist()) + ", …" * (len(values) > 6)
        raise ImageError(
            f"{scan.name} holds {len(values)} values ({listed}), so its pores are in doubt. Give their value with "
            "--pore. If it is no mask yet, segment it first with `flawlens inspect`."
        )
    return PORE


def _picture(space: Pixels) -> Pixels:
    return derived(space, "The mask", space.shape, np.dtype(np.uint8), lambda window: ~space[window] * np.uint8(200))
