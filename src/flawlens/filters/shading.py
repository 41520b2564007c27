"""How the grey of the material varies in a CT scan: slowly by beam hardening and the cone beam, and by its grain."""

from dataclasses import dataclass

import numpy as np

from flawlens.blocks import Window
from flawlens.filters.levels import GreyLevels
from flawlens.filters.overview import Overview
from flawlens.scan import Pixels

SAMPLES, FEWEST_SAMPLES, ROUNDS = 20_000, 500, 10
MATERIAL_RANGE = 0.25
"""Of the contrast of air. What lies further from the fit is a void, a crack or a heavy grain, and does not pull it."""
SLIGHT, STRONGEST = 0.05, 0.3
USUAL_CLUTTER, GAINS = 0.095, (0.75, 2.5)


@dataclass(frozen=True, eq=False)
class Flattened:
    """Pixels less their shading, which is the sum of one profile per axis."""

    pixels: Pixels
    profiles: tuple[np.ndarray, ...]
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    def __getitem__(self, window: Window, /) -> np.ndarray:
        *depths, rows, columns = (profile[side] for profile, side in zip(self.profiles, window, strict=True))
        values = np.subtract(self.pixels[window], rows[:, None] + columns, dtype=np.float32)
        for depth in depths:
            values -= depth[:, None, None]
        return values


@dataclass(frozen=True, eq=False)
class Shading:
    """Slight shading has no `profiles`. `clutter` is the deviation that remains, as a share of the contrast of air."""

    profiles: tuple[np.ndarray, ...] = ()
    clutter: float = USUAL_CLUTTER

    @property
    def gain(self) -> float:
        """By how much to raise the contrast: a faint sheet is a crack in even rock, and mortar in concrete."""
        return float(np.clip((USUAL_CLUTTER / max(self.clutter, 1e-6)) ** 1.5, *GAINS))

    def removed_from(self, pixels: Pixels) -> Pixels:
        return Flattened(pixels, self.profiles) if self.profiles else pixels


def find_shading(overview: Overview, inside: np.ndarray, levels: GreyLevels, shape: tuple[int, ...]) -> Shading:
    """A parabola per axis, which is too stiff to follow a crack."""
    cells = np.flatnonzero(inside & overview.measured)
    if len(cells) < FEWEST_SAMPLES:
        return Shading()
    cells = np.random.default_rng(0).choice(cells, SAMPLES)
    places = (np.column_stack(np.unravel_index(cells, inside.shape)) + 0.5) * overview.steps / shape - 0.5
    terms = np.column_stack([places, places**2, np.ones(SAMPLES)])
    greys = (overview.smooth.ravel()[cells] - levels.material) / levels.contrast
    fit = np.zeros(terms.shape[1])
    for _ in range(ROUNDS):
        material = np.abs(greys - terms @ fit) < MATERIAL_RANGE
        fit = np.linalg.lstsq(terms[material], greys[material])[0]
    if material.sum() < FEWEST_SAMPLES:
        return Shading()
    profiles = []
    for axis, length in enumerate(shape):
        known = places[material, axis]
        # Beyond the material, as in a wide crack along a face, the profile stays level.
        along = ((np.arange(length) + 0.5) / length - 0.5).clip(*np.percentile(known, [1, 99]))
        parabola = np.polynomial.Polynomial([0, fit[axis], fit[len(shape) + axis]])
        profiles.append((parabola(along) - parabola(known).mean()).clip(-STRONGEST, STRONGEST))
    is_slight = sum(np.abs(profile).max() for profile in profiles) < SLIGHT
    in_greys = tuple((profile * levels.contrast).astype(np.float32) for profile in profiles)
    return Shading(() if is_slight else in_greys, float(np.std((greys - terms @ fit)[material])))
