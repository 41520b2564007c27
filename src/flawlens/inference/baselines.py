"""Otsu's threshold and the morphological method as models, on a section or a stack of any size."""

import math

import numpy as np

from flawlens.blocks import Block, Layout, core_size
from flawlens.errors import ImageError
from flawlens.filters import sections
from flawlens.inference.engine import Engine
from flawlens.inference.prediction import Prediction
from flawlens.scan import Scan

SAMPLED_SECTIONS, SAMPLED_SIDE = 8, 1024
BLOCK_VOXELS, HALO, BYTES_PER_VOXEL = 2**22, 12, 64
"""A watershed has no bounded reach, so its blocks are the same whatever the memory."""


def predict_baseline(scan: Scan, name: str, engine: Engine) -> Prediction:
    is_stack, (rows, columns) = len(scan.grid) == 3, scan.grid[-2:]
    rows -= scan.databar_rows
    if name == "morphological" and not is_stack:
        raise ImageError(f"{scan.name} is a single section, and {name} compares sections. Give a stack (--stack).")
    if scan.channels > 1:
        raise ImageError(f"{scan.name} has {scan.channels} channels, and {name} takes one. Give grey values.")

    def finite(values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ImageError(f"{scan.name} has pixels that are not finite numbers. Fill them in and inspect it again.")
        return values.reshape(-1, *values.shape[-2:])

    apart = (slice(None, None, math.ceil(scan.grid[0] / SAMPLED_SECTIONS)),) * is_stack
    middle = (
        slice(max(side - SAMPLED_SIDE, 0) // 2, min((side + SAMPLED_SIDE) // 2, side)) for side in (rows, columns)
    )
    sample = finite(np.asarray(scan.pixels[*apart, *middle]))
    if min(rows, columns) < 2 or not (greys := sections.greys_of(sample)):
        raise ImageError(f"{scan.name} has no contrast between solid and pores. Check that it is the right file.")
    method = sections.otsu if name == "otsu" else sections.morphological

    def maps(block: Block) -> np.ndarray:
        values = np.asarray(scan.pixels[block.padded])
        solid = method(finite(values), greys).reshape(values.shape)
        solid[..., max(rows - block.padded[-2].start, 0) :, :] = False
        return solid[None, *block.core_in_padded] * np.uint8(255)

    layout = Layout(scan.grid, tuple(core_size(scan.grid, BLOCK_VOXELS, halo=HALO)), HALO, BYTES_PER_VOXEL)
    return Prediction(engine.fill("solid", maps, layout, np.uint8, leading=(1,)), scan.spacing, ())
