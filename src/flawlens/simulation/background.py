"""A scan that cracks can be put into, with what must be known of it to do so without a trace."""

from dataclasses import dataclass, replace

import numpy as np

from flawlens.blocks import Window
from flawlens.filters.levels import GreyLevels
from flawlens.filters.morphology import grown
from flawlens.filters.specimen import RIM_VOXELS, find_specimen
from flawlens.simulation.noise import kernel_for, measure_noise

BLURS = (0.5, 1.5)


@dataclass(frozen=True)
class Background:
    """`inside` marks the specimen, or is None when it fills the scan.

    `air` and `material` are grey values, and `noise` and `noise_in_air` deviations. White noise filtered with
    `noise_kernel` is correlated like the scan's. `blur` is the scanner's Gaussian blur in voxels.
    """

    pixels: np.ndarray
    inside: np.ndarray | None
    air: float
    material: float
    noise: float
    noise_in_air: float
    noise_kernel: np.ndarray
    blur: float

    def __getitem__(self, window: Window) -> "Background":
        return replace(self, pixels=self.pixels[window], inside=None if self.inside is None else self.inside[window])


def measured(pixels: np.ndarray) -> Background:
    """A whole grey scan as a background."""
    specimen = find_specimen(pixels, None)
    return in_specimen(pixels, specimen.inside(tuple(slice(0, length) for length in pixels.shape)), specimen.levels)


def in_specimen(pixels: np.ndarray, core: np.ndarray, levels: GreyLevels) -> Background:
    """`core` is the specimen without its rim, through which a crack goes on to the surface."""
    inside = core if core.all() else core | (grown(core, RIM_VOXELS + 4) & (pixels > levels.halfway))
    return with_noise_measured(pixels, inside, levels.air, levels.material)


def with_noise_measured(pixels: np.ndarray, inside: np.ndarray, air: float, material: float) -> Background:
    noise, in_air, correlations = measure_noise(pixels, inside, air, material)
    # Noise that went through a Gaussian blur s has the correlation exp(-1 / (4 s²)) between neighbours.
    blur = np.sqrt(-0.25 / np.log(max(correlations[:, 0].mean(), 0.01)))
    return Background(
        pixels, inside, air, material, noise, in_air, kernel_for(correlations), float(np.clip(blur, *BLURS))
    )
