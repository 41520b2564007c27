"""Crack surfaces without width, as small discs. Axis 0 is the mean normal, and the others span `low` to `high`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from flawlens.errors import UsageError
from flawlens.simulation import points as processes
from flawlens.simulation.fields import waves
from flawlens.simulation.voronoi import lightest_surface, tessellate

TRIES = 100


@dataclass(frozen=True)
class Discs:
    """They overlap, so that together they cover the surface."""

    centres: np.ndarray
    normals: np.ndarray
    radii: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Discs":
        return Discs(self.centres[chosen], self.normals[chosen], self.radii[chosen])


def brownian_heights(rng: np.random.Generator, shape: tuple[int, ...], hurst: float) -> np.ndarray:
    """Heights on a line or a grid whose mean squared difference at distance r is r ** (2 * hurst).

    The method is Stein's circulant embedding, which is exact.
    """
    power, reach = 2 * hurst, 1 if hurst <= 0.75 else 2
    beta = 0 if reach == 1 else power * (2 - power) / 18
    quadratic = (power - 4 * beta * (reach - 1)) / 2
    constant = beta * (reach - 1) + 1 - quadratic
    diagonal = math.hypot(*shape)
    periods = [fft.next_fast_len(math.ceil(reach * diagonal) + length, real=True) for length in shape]
    covariance = np.zeros(periods)
    # The covariance ends at `reach`, so each corner of the period holds one copy of it.
    lags = np.ix_(*[np.arange(math.ceil(reach * diagonal)) / diagonal] * len(shape))
    r = np.sqrt(sum(lag**2 for lag in lags))
    tail = beta * np.maximum(reach - r, 0) ** 3 / np.maximum(r, 1)
    covariance[tuple(map(slice, r.shape))] = np.where(r <= 1, constant - r**power + quadratic * r**2, tail)
    for axis in range(len(shape)):
        along = np.moveaxis(covariance, axis, 0)
        along[1:] += along[:0:-1].copy()
    amplitudes = np.sqrt(np.maximum(fft.rfftn(covariance).real, 0)).astype(np.float32)
    field = fft.irfftn(amplitudes * fft.rfftn(rng.standard_normal(periods, np.float32)), periods)
    slope = sum(rng.standard_normal() * place for place in np.ix_(*map(np.arange, shape))) / diagonal
    return (field[tuple(map(slice, shape))] + math.sqrt(2 * quadratic) * slope) * diagonal**hurst / math.sqrt(2)


def brownian(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, step: float, scale: float, hurst: float
) -> Discs:
    """Over the distance `scale`, the surface rises or falls by a tenth to a third of it."""
    relief = rng.uniform(0.1, 0.33) * scale
    # Detail finer than a voxel or two does not show, so the thinnest cracks interpolate between heights.
    parts = math.ceil(max(1.4, float((high - low).max()) / (300 if len(low) == 2 else 20_000)) / step)
    counts = np.ceil((high - low) / (parts * step)).astype(int) + 2
    heights = brownian_heights(rng, tuple(counts), hurst) * relief * (parts * step / scale) ** hurst
    for axis in range(heights.ndim):
        # The mean slope is taken out, so that the crack has the tilt asked for.
        rises = np.diff(heights, axis=axis)
        heights = np.take(heights, [0], axis) + np.repeat((rises - rises.mean()) / parts, parts, axis).cumsum(axis)
    slopes = [np.gradient(heights, step, axis=axis).ravel() for axis in range(heights.ndim)]
    normals = np.column_stack([-np.ones(heights.size), *slopes])
    steepness = np.sqrt(np.einsum("ij,ij->i", normals, normals))
    places = np.indices(heights.shape).reshape(heights.ndim, -1).T * step + low
    return Discs(np.column_stack([heights.ravel(), places]), normals / steepness[:, None], 0.75 * step * steepness)


GENERATORS: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "poisson": lambda rng, size: processes.poisson(rng, size, 1),
    "matern": lambda rng, size: processes.matern_cluster(rng, size, 1.5, members=6, radius=0.7),
    "packing": lambda rng, size: processes.force_biased_packing(rng, size, 1),
    "stretched": lambda rng, size: processes.poisson(rng, size, 1),
}
"""Generators for cells of about unit size."""


def faceted(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, step: float, scale: float, model: str
) -> Discs:
    """The lightest surface with a wavy rim in a Voronoi diagram whose cells measure about `scale`."""
    span = float((high - low).max())
    cell = np.full(len(low) + 1, min(scale, span))
    if model == "stretched":
        cell[rng.integers(1, len(cell))] *= rng.uniform(2, 4)
    reach = span + 3 * cell[0]
    # In a diagram of few cells, the surface can miss the scan by chance.
    for _ in range(TRIES):
        generators, sides = _rimmed(rng, low, high, cell, model)
        if len(set(sides)) < 3:
            continue
        # Cells are made in a compressed box and then scaled: scaling Poisson points alone would leave them isotropic.
        facets = tessellate(generators)
        facets = replace(facets, vertices=facets.vertices * cell)
        chosen = np.flatnonzero(lightest_surface(facets.cells, facets.areas(), sides))
        normals = np.diff(generators[facets.cells[chosen]], axis=1)[:, 0] / cell
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        centres, owners = _covering(facets.outlines(chosen), normals, step, np.r_[-reach, low], np.r_[reach, high])
        if (np.abs(centres[:, 1:]) < step).all(1).any():
            return Discs(centres, normals[owners], np.full(len(centres), 0.75 * step))
    raise UsageError(f"No {model} surface with facets of {scale:g} voxels crosses the image. Give a smaller scale.")


def _rimmed(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, cell: np.ndarray, model: str
) -> tuple[np.ndarray, np.ndarray]:
    """Generators in units of `cell`, and their sides: 0 in a slab, and around it 1 above a wavy rim and -1 below."""
    span = float((high - low).max())
    relief = min(rng.uniform(0.03, 0.1) * span, 1.2 * cell[0])
    depth = 1.5 * relief + cell[0]
    first, last = np.minimum(np.r_[-depth, low] / cell, -0.7), np.maximum(np.r_[depth, high] / cell, 0.7)
    generators = GENERATORS[model](rng, last - first + 2) + first - 1
    free = ((generators > first) & (generators < last)).all(1)
    rim = relief * waves(rng, (generators * cell)[:, 1:], 1.2 * span).clip(-1.5, 1.5)
    return generators, np.where(free, 0, np.where(generators[:, 0] * cell[0] > rim, 1, -1))


def _covering(
    outlines: np.ndarray, normals: np.ndarray, step: float, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Points at most `step` apart on convex facets, as far as these may lie in the box, and the facet of each."""
    middle, half = (low + high) / 2, (high - low) / 2
    corners = outlines - middle
    spokes = corners - corners[:, :1]
    along = spokes[np.arange(len(spokes)), np.linalg.norm(spokes, axis=2).argmax(1)]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    across = np.cross(normals, along) if len(middle) == 3 else np.zeros_like(along)
    u, v, heights = (np.einsum("fca,fa->fc", corners, axis) for axis in (along, across, normals))
    bottom, top, limit = v.min(1), v.max(1), np.abs(across) @ half
    in_box = ((corners.min(1) <= half) & (corners.max(1) >= -half)).all(1)
    facet, rows = _spread(np.maximum(bottom, -limit), np.where(in_box, np.minimum(top, limit), -np.inf), step)
    u, v, limit = u[facet], v[facet], (np.abs(along) @ half)[facet]
    left, right = u.min(1), u.max(1)
    if len(middle) == 3:
        # A row takes in all of the facet within half a step of it, so that edges at a shallow angle are reached.
        levels = np.clip(rows + step * np.array([[-0.5], [0], [0.5]]), bottom[facet], top[facet])
        share = (levels[..., None] - v) / (np.roll(v, -1, 1) - v + 1e-12)
        crossings, hit = u + share * (np.roll(u, -1, 1) - u), np.abs(share - 0.5) <= 0.500001
        left = crossings.min((0, 2), where=hit, initial=np.inf)
        right = crossings.max((0, 2), where=hit, initial=-np.inf)
    row, places = _spread(np.maximum(left, -limit), np.minimum(right, limit), step)
    starts = middle + (normals * heights[:, :1])[facet] + across[facet] * rows[:, None]
    return starts[row] + along[facet[row]] * places[:, None], facet[row]


def _spread(starts: np.ndarray, stops: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Even places from each start to its stop, at most `step` apart, after the number of the interval of each."""
    lengths = np.maximum(stops - starts, -step)
    counts = np.where(lengths < 0, 0, np.ceil(lengths / step).astype(int) + 1)
    interval = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(interval)) - (counts.cumsum() - counts)[interval]
    return interval, starts[interval] + numbers * (lengths / np.maximum(counts - 1, 1))[interval]
