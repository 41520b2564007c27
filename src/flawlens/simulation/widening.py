"""Give crack surfaces their width, in voxels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.simulation.drawing import as_volume, dilate_discs, in_space, label_cells
from flawlens.simulation.surfaces import Discs

CLOSED = 0.6
"""A tapering crack ends where it gets thinner than this."""
GRAIN_SIZES = (1.0, 6.0)
"""Of the cells that roughen the walls."""
MARGIN = 2
"""How far, in cell sizes, those cells may reach from the wall."""
WIDENING = {2: 1.35, 3: 1.6}
"""The mean width, in cell sizes, of the Poisson-Voronoi cells that hit a line or a plane."""


@dataclass(frozen=True)
class Crack:
    """`opening` is the open share of each voxel. `mask` has no holes, even where the crack is thinner than a voxel."""

    opening: np.ndarray
    mask: np.ndarray

    def __or__(self, other: "Crack") -> "Crack":
        return Crack(np.maximum(self.opening, other.opening), self.mask | other.mask)


@dataclass(frozen=True)
class Sheet:
    """Discs in the volume's axes, with the width at each. The rows of `frame` are the mean normal and the tangents."""

    discs: Discs
    widths: np.ndarray
    frame: np.ndarray

    def scaled(self, factors: np.ndarray) -> "Sheet":
        widths = self.widths * factors
        kept = widths >= np.minimum(self.widths, CLOSED)
        return Sheet(self.discs[kept], widths[kept], self.frame)


def widened(
    rng: np.random.Generator, sheets: Sequence[Sheet], shape: tuple[int, ...], sizes: np.ndarray, grain: float
) -> Crack:
    margin = float(MARGIN * grain)
    opening, depth = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for sheet in sheets:
        discs = sheet.discs
        widths = np.maximum(sheet.widths - WIDENING[len(shape)] * grain, np.minimum(sheet.widths, 1))
        table = np.column_stack([in_space(discs.centres), in_space(discs.normals), discs.radii, widths])
        dilate_discs(as_volume(opening), as_volume(depth), in_space(sizes, 1e6), table.astype(np.float32), margin)
    mask = depth > np.float32(margin)
    if grain:
        added = _cells_that_hit(rng, mask, np.flatnonzero((depth > 0) & (depth < margin + 0.8 * grain)), sizes, grain)
        mask.flat[added], opening.flat[added] = True, 1
    return Crack(opening, mask)


def _cells_that_hit(
    rng: np.random.Generator, mask: np.ndarray, shell: np.ndarray, sizes: np.ndarray, grain: float
) -> np.ndarray:
    """The voxels of `shell`, as flat indices, whose Poisson-Voronoi cell of size `grain` reaches into `mask`."""
    count = rng.poisson(len(shell) * sizes.prod() / grain**mask.ndim)
    seeds = np.column_stack(np.unravel_index(np.sort(rng.choice(shell, count)), mask.shape))
    generators = (seeds + rng.uniform(-0.5, 0.5, seeds.shape)) * sizes
    labels = np.zeros(mask.shape, np.int32)
    label_cells(as_volume(labels), in_space(sizes, 1e6), in_space(generators), 1.2 * grain)
    cells, hits = labels.ravel()[shell], np.zeros(count + 1, bool)
    hits[cells[mask.ravel()[shell]]] = True
    return shell[hits[cells] & (cells > 0)]
