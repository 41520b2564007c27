"""The geometry of a crack in an image or a volume. Lengths are in voxels of the finest axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import cKDTree

from flawlens.simulation import surfaces
from flawlens.simulation.fields import directions, log_uniform, waves
from flawlens.simulation.surfaces import Discs
from flawlens.simulation.widening import CLOSED, GRAIN_SIZES, MARGIN, WIDENING, Crack, Sheet, widened
from flawlens.units import elongations

MODELS = ("brownian", *surfaces.GENERATORS)


@dataclass(frozen=True)
class _Style:
    """What a crack shares with its branches. `grain` is the size of the roughening cells, or 0."""

    model: str
    scale: float
    hurst: float
    grain: float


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
    hurst: float | None = None,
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
    hurst
        Of a Brownian surface: the lower, the rougher.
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
    sizes = elongations(voxel, axes)
    box = (np.array(shape) - 1) * sizes
    extent = float(box.max())
    origin = box * rng.uniform(0.3, 0.7, axes) if through is None else np.multiply(through, sizes)
    frame = _frame(rng, directions(rng, 1, axes)[0] if normal is None else np.array(normal, float))
    scale = scale or max(log_uniform(rng, 0.1, 0.4) * extent, 2 * width, rng.uniform(16, 32))
    corners = (np.array(list(product((0, 1), repeat=axes))) * box - origin) @ frame[1:].T
    grain = min(roughening * width / WIDENING[axes], GRAIN_SIZES[1])
    grain = grain if grain >= GRAIN_SIZES[0] else 0
    style = _Style(model, scale, hurst or rng.uniform(0.5, 0.99), grain)
    main = _sheet(rng, style, origin, frame, corners.min(0), corners.max(0), width)
    if growth:
        axis = int(np.abs(frame[0]).argmin())
        slices = np.rint(main.discs.centres[:, axis] / sizes[axis]).astype(int).clip(0, shape[axis] - 1)
        main = main.scaled(1 + bernoulli_walk(rng, shape[axis], growth)[slices] / width)
    if tip:
        offsets = main.discs.centres - origin
        ahead = offsets @ frame[1] + 0.06 * extent * waves(rng, offsets, 0.7 * extent)
        taper = max(rng.uniform(0.1, 0.6) * extent, 2 * width)
        main = main.scaled(np.sqrt(np.clip((rng.uniform(0.1, 0.3) * extent - ahead) / taper, 0, 1)))
    sheets = [main, *(_branch(rng, style, main, box) for _ in range(branches))]
    if variation:
        length = max(log_uniform(rng, 0.3, 1) * extent, 6 * width)
        sheets = [each.scaled(_wandering(rng, each, variation, length)) for each in sheets]
    return widened(rng, sheets, tuple(shape), sizes, grain)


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
    style: _Style,
    origin: np.ndarray,
    frame: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    width: float,
) -> Sheet:
    step = max(0.7, (width + MARGIN * style.grain) / 3.5)
    low, high = low - width / 2 - 2 * step, high + width / 2 + 2 * step
    if style.model == "brownian":
        discs = surfaces.brownian(rng, low, high, step, style.scale, style.hurst)
    else:
        discs = surfaces.faceted(rng, low, high, step, style.scale, style.model)
    lateral = discs.centres[:, 1:]
    height = discs.centres[np.einsum("ij,ij->i", lateral, lateral).argmin(), 0]
    placed = Discs(discs.centres @ frame + (origin - height * frame[0]), discs.normals @ frame, discs.radii)
    return Sheet(placed, np.full(len(lateral), float(width)), frame)


def _branch(rng: np.random.Generator, style: _Style, parent: Sheet, box: np.ndarray) -> Sheet:
    """A thinner crack that leaves `parent` to one side and tapers all round."""
    centres = parent.discs.centres
    root = int(np.argmax(((centres >= 0) & (centres <= box)).all(1) + rng.random(len(centres))))
    up, along = _frame(rng, parent.frame[0] * rng.choice((-1, 1)))[:2]
    angle = np.radians(rng.uniform(25, 80))
    frame = _frame(rng, np.cos(angle) * up - np.sin(angle) * along, np.sin(angle) * up + np.cos(angle) * along)
    width = max(parent.widths[root] * rng.uniform(0.2, 0.8), min(parent.widths[root], 1))
    reach = np.full(len(box) - 1, rng.uniform(0.25, 0.7) * box.max() + parent.widths[root])
    branch = _sheet(rng, style, centres[root], frame, np.r_[-reach[0] / 3, -reach[1:]], reach, width)
    places = branch.discs.centres
    some = centres[rng.integers(len(centres), size=min(2 * len(centres), 20_000))]
    below = some[cKDTree(some @ parent.frame[1:].T, balanced_tree=False).query(places @ parent.frame[1:].T)[1]]
    remaining = 1 - np.linalg.norm(places - centres[root], axis=1) / reach[0]
    return branch.scaled(np.sqrt(np.clip(2 * remaining, 0, 1)) * ((places - below) @ up > -0.5))


def _wandering(rng: np.random.Generator, sheet: Sheet, variation: float, length: float) -> np.ndarray:
    factors = np.exp(variation * waves(rng, sheet.discs.centres, length).clip(-2, 2))
    return np.maximum(factors, np.minimum(1.01 * CLOSED / sheet.widths, 1))
