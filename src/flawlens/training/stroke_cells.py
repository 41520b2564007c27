"""Pixel features are computed a cell at a time, so that a large image costs only what is painted or looked at."""

from collections.abc import Sequence

import numpy as np

from flawlens.blocks import Block, blocks, corner_of
from flawlens.datasets.dataset import UNLABELLED

CELL, HALO = 1024, 96
CELLS_IN_MEMORY = 6

Corner = tuple[int, ...]


def cells_of(grid: Sequence[int]) -> dict[Corner, Block]:
    return {corner_of(block.core): block for block in blocks(grid, CELL, HALO)}


def painted_cells(plane: np.ndarray) -> dict[Corner, Block]:
    return {corner: block for corner, block in cells_of(plane.shape).items() if plane[block.core].min() < UNLABELLED}
