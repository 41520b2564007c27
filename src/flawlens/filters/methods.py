"""The classical crack methods, with their parameters taken from the scan's grey levels.

All find the middle surfaces of dark sheets at several scales, judge them, and fill them out to their walls.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from flawlens.blocks import Block, blocks
from flawlens.filters.gaussian import radius
from flawlens.filters.levels import GreyLevels
from flawlens.filters.percolation import percolate
from flawlens.filters.sheets import SLAB_PEAK, Ridges, find_ridges
from flawlens.filters.smoothing import as_volume, scale_of, smooth, voxels_per_unit
from flawlens.filters.templates import correlate, templates_for
from flawlens.filters.walls import fill_between_walls, wall_reach

DENOISING_SIGMA = 0.7
# Where air is -1 and material 0, greys are cut to this range: otherwise the gap between two fibres would be a sheet.
DARKEST, BRIGHTEST = -1.5, 0.3
# Below this scale, blur takes a growing share of a crack's contrast.
RESOLVED_SIGMA = 2.5
# The depth of a sheet below its darker wall, as a share of the contrast that its response must show.
DEPTH_SHARE = 0.8


@dataclass(frozen=True)
class SheetFilter:
    """Scores a sheet by its Hessian response. Lengths are in units of the voxel's shortest side.

    A crack scores 0.5 when it is darker than its walls by `least_contrast` of the contrast of air, and stands out from
    the noise by `least_significance`. `least_flatness` is the response over the largest eigenvalue: 1 in a flat sheet,
    0 in a ball or a tube.
    """

    levels: GreyLevels
    spacing: tuple[float, ...]
    sigmas: tuple[float, ...] = (1.0, 1.9, 3.7, 7.0)
    least_contrast: float = 0.24
    least_significance: float = 4.0
    least_flatness: float = 0.75

    @property
    def halo(self) -> int:
        """With this many voxels around it, a block scores exactly as it does within the whole."""
        return max(wall_reach(sigma) + max(radius(sigma) + 1, self._looks_as_far_as(sigma)) for sigma in self.sigmas)

    def __call__(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """Scores from 0 to 1 for a slice or volume. 0.5 is the threshold."""
        if threads == 1:
            return self._score_block(image)
        scores = np.empty(image.shape, np.float32)

        def score_slab(slab: Block) -> None:
            scores[slab.core] = self._score_block(image[slab.padded])[slab.core_in_padded]

        with ThreadPoolExecutor(threads) as pool:
            size = (max(-(-len(image) // threads), 2 * self.halo), *image.shape[1:])
            list(pool.map(score_slab, blocks(image.shape, size, self.halo)))
        return scores

    def _score_block(self, image: np.ndarray) -> np.ndarray:
        volume = as_volume(np.subtract(image, np.float32(self.levels.material), dtype=np.float32))
        volume *= np.float32(1 / self.levels.contrast)
        np.fmax(np.fmin(volume, BRIGHTEST, out=volume), DARKEST, out=volume)
        denoised = np.empty_like(volume)
        smooth(volume, scale_of(DENOISING_SIGMA, self.spacing), denoised)
        return self._score(volume, denoised).reshape(image.shape)

    def _score(self, volume: np.ndarray, denoised: np.ndarray) -> np.ndarray:
        scores, per_unit = np.zeros(volume.shape, np.float32), voxels_per_unit(self.spacing)
        for sigma in self.sigmas:
            contrast = self._contrast_needed(sigma)
            for ridges in find_ridges(
                volume, scale_of(sigma, self.spacing), SLAB_PEAK * contrast / 2, self.least_flatness
            ):
                judged = self._judge(denoised, ridges, sigma).clip(0, 1)
                fill_between_walls(
                    denoised, ridges, judged, per_unit, wall_reach(sigma), DEPTH_SHARE * contrast, scores
                )
        return scores

    def _contrast_needed(self, sigma: float) -> float:
        averaged = (2 * sigma) ** len(self.spacing)  # Voxels: the noise falls by the root of their number.
        noise = self.levels.noise / self.levels.contrast / math.sqrt(averaged)
        return math.hypot(self.least_contrast * min(1, sigma / RESOLVED_SIGMA), self.least_significance * noise)

    def _judge(self, denoised: np.ndarray, ridges: Ridges, sigma: float) -> np.ndarray:
        return ridges.responses / (SLAB_PEAK * self._contrast_needed(sigma)) - 0.5

    def _looks_as_far_as(self, sigma: float) -> int:
        return wall_reach(sigma) + radius(DENOISING_SIGMA)


@dataclass(frozen=True)
class TemplateMatching(SheetFilter):
    """Admits fainter sheets than the sheet filter, if they correlate with a slab by `least_correlation`."""

    least_contrast: float = 0.2
    least_significance: float = 3.0
    least_correlation: float = 0.66

    def _judge(self, denoised: np.ndarray, ridges: Ridges, sigma: float) -> np.ndarray:
        correlations = np.empty_like(ridges.responses)
        correlate(denoised, ridges, templates_for(sigma, tuple(self.spacing)), correlations)
        likeness = 0.5 + 0.5 * (correlations - self.least_correlation) / (1 - self.least_correlation)
        return np.minimum(likeness, super()._judge(denoised, ridges, sigma))

    def _looks_as_far_as(self, sigma: float) -> int:
        extent = int(np.abs(templates_for(sigma, tuple(self.spacing)).offsets).max())
        return max(extent + radius(DENOISING_SIGMA), super()._looks_as_far_as(sigma))


@dataclass(frozen=True)
class Percolation(SheetFilter):
    """Grows regions from what the sheet filter finds. The votes of `least_votes` regions score over 0.5."""

    least_contrast: float = 0.22
    window: int = 3
    rise: float = 0.01
    least_share: float = 0.6
    least_votes: int = 10

    @property
    def halo(self) -> int:
        return super().halo + 2 * self.window

    def _score(self, volume: np.ndarray, denoised: np.ndarray) -> np.ndarray:
        candidates, votes = super()._score(volume, denoised) > 0.5, np.zeros(volume.shape, np.float32)
        percolate(denoised, candidates, self.window, self.rise, self.least_share, votes)
        needed = self.least_votes ** (len(self.spacing) / 3)  # Fewer regions overlap in a slice.
        return np.divide(votes, votes + (needed - 0.5), out=votes)


METHODS: dict[str, type[SheetFilter]] = {
    "sheet-filter": SheetFilter,
    "percolation": Percolation,
    "template-matching": TemplateMatching,
}
