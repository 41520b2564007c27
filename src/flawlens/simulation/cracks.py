"""The geometry of a crack in an image or a volume. Lengths are in voxels of the finest axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import cKDTree

from flawlens.simulation import surfaces
from flawlens.simulation.drawing import as_volume, dilate_discs, in_space, label_cells
from flawlens.simulation.fields import directions, log_uniform, relative_voxel, waves
from flawlens.simulation.surfaces import Discs

MODELS = ("brownian", *surfaces.GENERATORS)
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
class _Sheet:
    """Discs in the volume's axes, with the width at each. The rows of `frame` are the mean normal and the tangents."""

    discs: Discs
    widths: np.ndarray
    frame: np.ndarray

    def scaled(self, factors: np.ndarray) -> "_Sheet":
        widths = self.widths * factors
        kept = widths >= np.minimum(self.widths, CLOSED)
        return _Sheet(self.discs[kept], widths[kept], self.frame)


def crack(
    rng: np.random.Generator,
    shape: Sequence[int],
    width: float,
    *,
    model: str = "brownian",
    normal: Sequence[float] | None = None,
    through: Sequence[float] | None = None,
    voxel: Sequence[float] | None = None,
    scale: float | None = None,
    branches: int = 0,
    tip: bool = False,
    variation: float = 0.0,
    growth: float = 0.0,
    roughening: float = 0.0,
) -> Crack:
    """A random surface, dilated to `width`.

    Parameters
    ----------
    normal, through
        The mean normal, and the indices of a point on the crack. By default any tilt, and near the middle.
    scale
        The size of the facets, or of the hills of a Brownian surface.
    tip
        Whether the crack tapers and ends inside the volume. Branches always do.
    variation
        The deviation of the logarithm of the local width.
    growth
        The chance that the width grows by one voxel from a slice to the next.
    roughening
        The share of the width that is made of the cells of a fine Voronoi diagram.
    """
    axes = len(shape)
    sizes = relative_voxel(voxel, axes)
    box = (np.array(shape) - 1) * sizes
    extent = float(box.max())
    origin = box * rng.uniform(0.3, 0.7, axes) if through is None else np.multiply(through, sizes)
    frame = _frame(rng, directions(rng, 1, axes)[0] if normal is None else np.array(normal, float))
    scale = scale or max(log_uniform(rng, 0.1, 0.4) * extent, 2 * width, rng.uniform(16, 32))
    corners = (np.array(list(product((0, 1), repeat=axes))) * box - origin) @ frame[1:].T
    grain = min(roughening * width / WIDENING[axes], GRAIN_SIZES[1])
    grain = grain if grain >= GRAIN_SIZES[0] else 0
    main = _sheet(rng, model, origin, frame, corners.min(0), corners.max(0), width, scale, grain)
    if growth:
        axis = int(np.abs(frame[0]).argmin())
        slices = np.rint(main.discs.centres[:, axis] / sizes[axis]).astype(int).clip(0, shape[axis] - 1)
        main = main.scaled(1 + bernoulli_walk(rng, shape[axis], growth)[slices] / width)
    if tip:
        offsets = main.discs.centres - origin
        ahead = offsets @ frame[1] + 0.06 * extent * waves(rng, offsets, 0.7 * extent)
        taper = max(rng.uniform(0.1, 0.6) * extent, 2 * width)
        main = main.scaled(np.sqrt(np.clip((rng.uniform(0.1, 0.3) * extent - ahead) / taper, 0, 1)))
    sheets = [main, *(_branch(rng, model, main, box, scale, grain) for _ in range(branches))]
    if variation:
        length = max(log_uniform(rng, 0.3, 1) * extent, 6 * width)
        sheets = [each.scaled(_wandering(rng, each, variation, length)) for each in sheets]
    return _drawn(rng, sheets, tuple(shape), sizes, grain)


def bernoulli_walk(rng: np.random.Generator, length: int, chance: float) -> np.ndarray:
    """Voxels added to the width in each slice. It starts at zero, from either end."""
    walk = np.r_[0, np.cumsum(rng.random(length - 1) < chance)]
    return walk[:: rng.choice((-1, 1))]


def _frame(rng: np.random.Generator, *leading: np.ndarray) -> np.ndarray:
    """Orthonormal rows that start with the directions given."""
    axes = len(leading[0])
    basis, triangle = np.linalg.qr(np.vstack([*leading, directions(rng, axes, axes)])[:axes].T)
    return (basis * np.sign(np.diag(triangle))).T


def _sheet(
    rng: np.random.Generator,
    model: str,
    origin: np.ndarray,
    frame: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    width: float,
    scale: float,
    grain: float,
) -> _Sheet:
    step = max(0.7, (width + MARGIN * grain) / 3.5)
    low, high = low - width / 2 - 2 * step, high + width / 2 + 2 * step
    if model == "brownian":
        discs = surfaces.brownian(rng, low, high, step, scale)
    else:
        discs = surfaces.faceted(rng, low, high, step, scale, model)
    lateral = discs.centres[:, 1:]
    height = discs.centres[np.einsum("ij,ij->i", lateral, lateral).argmin(), 0]
    placed = Discs(discs.centres @ frame + (origin - height * frame[0]), discs.normals @ frame, discs.radii)
    return _Sheet(placed, np.full(len(lateral), float(width)), frame)


def _branch(
    rng: np.random.Generator, model: str, parent: _Sheet, box: np.ndarray, scale: float, grain: float
) -> _Sheet:
    """A thinner crack that leaves `parent` to one side and tapers all round."""
    centres = parent.discs.centres
    root = int(np.argmax(((centres >= 0) & (centres <= box)).all(1) + rng.random(len(centres))))
    up, along = _frame(rng, parent.frame[0] * rng.choice((-1, 1)))[:2]
    angle = np.radians(rng.uniform(25, 80))
    frame = _frame(rng, np.cos(angle) * up - np.sin(angle) * along, np.sin(angle) * up + np.cos(angle) * along)
    width = max(parent.widths[root] * rng.uniform(0.2, 0.8), min(parent.widths[root], 1))
    reach = np.full(len(box) - 1, rng.uniform(0.25, 0.7) * box.max() + parent.widths[root])
    branch = _sheet(
        rng, model, centres[root], frame, np.r_[-reach[0] / 3, -reach[1:]], reach, width, 0.8 * scale, grain
    )
    places = branch.discs.centres
    some = centres[rng.integers(len(centres), size=min(2 * len(centres), 20_000))]
    below = some[cKDTree(some @ parent.frame[1:].T, balanced_tree=False).query(places @ parent.frame[1:].T)[1]]
    remaining = 1 - np.linalg.norm(places - centres[root], axis=1) / reach[0]
    return branch.scaled(np.sqrt(np.clip(2 * remaining, 0, 1)) * ((places - below) @ up > -0.5))


def _wandering(rng: np.random.Generator, sheet: _Sheet, variation: float, length: float) -> np.ndarray:
    factors = np.exp(variation * waves(rng, sheet.discs.centres, length).clip(-2, 2))
    return np.maximum(factors, np.minimum(1.01 * CLOSED / sheet.widths, 1))


def _drawn(
    rng: np.random.Generator, sheets: Sequence[_Sheet], shape: tuple[int, ...], sizes: np.ndarray, grain: float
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
