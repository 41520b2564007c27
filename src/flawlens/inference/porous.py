"""What a model of solid and pores adds to an inspection: alignment before it, and the pore measures after."""

from dataclasses import replace

import numpy as np

from flawlens.blocks import Window, window_shape
from flawlens.findings import Inspection
from flawlens.formats.lazy import LazyPixels
from flawlens.inference import budget, stacks
from flawlens.inference.engine import Engine
from flawlens.inference.model import Model
from flawlens.measure.pores import BYTES_PER_VOXEL, MOST_VOXELS, PoreMeasures, measure_pores
from flawlens.scan import Pixels, Scan

PORE = 0
APART = (
    "The sections seem too far apart for any pore measure but the porosity. For the measures of each, inspect them as "
    "a folder of images. If they are close, give their thickness with --spacing."
)


def inspect_porous(
    model: Model, scan: Scan, threshold: float | None, engine: Engine, *, align: bool
) -> tuple[Scan, Inspection]:
    """Also gives the scan that the mask belongs to."""
    drift, apart = None, stacks.lie_apart(scan)
    if align and not apart and stacks.can_align(scan):
        scan, drift = stacks.aligned(scan, engine.ticker)
    found = model.inspect(scan, threshold=threshold, engine=engine)
    assert found.mask is not None
    box = (*(slice(0, depth) for depth in scan.grid[:-2]), *stacks.specimen_of(scan))
    memory = 0 if apart else engine.largest_block
    pores = measure_pores(pore_space(found.mask, box, PORE), spacing=scan.spacing, memory=memory)
    if apart:
        porosity = {"porosity_percent": pores.totals["porosity_percent"]}
        pores = replace(pores, totals=dict.fromkeys(pores.totals, np.nan) | porosity)
    doubts = (*(stacks.doubts_about(drift) if drift else ()), *found.doubts)
    if apart and model.card.geometry.axes == 3:
        doubts = (*doubts, "the sections lie far apart, and the model is for close ones")
    scan = replace(scan, notes=(*scan.notes, *([APART] if apart else left_out(pores, memory))))
    return scan, replace(found, doubts=doubts, pores=pores, drift=drift)


def pore_space(mask: Pixels, box: Window, value: float) -> Pixels:
    """Where a box of the mask has this value. An image becomes a volume of one slice."""

    def read(window: Window) -> np.ndarray:
        sides = zip(window[-len(box) :], box, strict=True)
        values = np.asarray(mask[*(slice(side.start + at.start, side.stop + at.start) for side, at in sides)])
        return (values == value).reshape(window_shape(window))

    return LazyPixels("The mask", (1, *window_shape(box))[-3:], np.dtype(bool), read)


def left_out(pores: PoreMeasures, memory: float) -> tuple[str, ...]:
    """Says which measures are missing, and how to get them. `memory` is what they were allowed."""
    if pores.is_whole:
        return ()
    voxels, part = np.prod(pores.grid), "measure a part with `flawlens pores MASK --crop`."
    more = budget.format_memory((voxels * BYTES_PER_VOXEL - memory) / budget.BLOCK_SHARE)
    remedy = (
        f"The limit is 1024³ voxels: {part}" if voxels > MOST_VOXELS else f"Allow {more} more (--memory), or {part}"
    )
    return (f"Pore sizes, connected porosity and tortuosity were left out, as they take the whole mask. {remedy}",)
