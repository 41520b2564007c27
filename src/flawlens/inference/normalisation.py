"""Bring a scan's grey values and channels to what the network was trained on, or say why that cannot be done."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, PositiveInt

from flawlens.errors import ImageError
from flawlens.scan import Scan

if TYPE_CHECKING:
    from flawlens.filters.levels import GreyLevels

FULL_SCALES = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
SAMPLED_PIXELS = 100_000
SAMPLED_SLICES = 8
CT_RANGE = (-1.5, 1.0)
"""With air at -1 and material at 0. Steel fibres and heavy grains would otherwise outshine every crack near them."""
NOISIEST_CT = 0.35


class Normalisation(BaseModel, frozen=True):
    """How the training images were exposed.

    A level is a pixel value over the full scale of its data type. `means` and `deviations` are the lowest,
    typical and highest over the training images, in levels. With `per_scan`, each scan is standardised by its own
    mean and deviation; otherwise by the typical ones. With `by_air` none of that counts: a CT scan is standardised by
    its own grey levels of air and material.
    """

    channels: PositiveInt
    accepted_channels: tuple[int, ...]
    full_scales: dict[str, float]
    per_scan: bool
    means: tuple[float, float, float]
    deviations: tuple[float, float, float]
    by_air: bool = False


BY_AIR = Normalisation(
    channels=1, accepted_channels=(1,), full_scales={}, per_scan=True, means=(0,) * 3, deviations=(0,) * 3, by_air=True
)


@dataclass(frozen=True)
class Exposure:
    """Statistics of a scan's pixel values."""

    mean: float
    deviation: float
    peak: float


@dataclass(frozen=True)
class Standardiser:
    """The mapping for one scan, the same for each of its blocks."""

    channels: int
    offset: float
    scale: float
    doubts: tuple[str, ...] = ()
    axes: int = 2
    bounds: tuple[float, float] | None = None

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels with or without a channel axis as ((z,) y, x, network channels) float32."""
        values = (pixels if pixels.ndim > self.axes else pixels[..., None]).astype(np.float32)
        if values.shape[-1] != self.channels:
            values = (values @ LUMINANCE)[..., None] if self.channels == 1 else values.repeat(self.channels, -1)
        values -= self.offset
        values /= self.scale
        if self.bounds:
            if pixels.dtype.kind == "f":  # Some reconstructions leave NaN around their circle.
                values[~np.isfinite(values)] = -1
            values.clip(*self.bounds, out=values)
        return values


def by_levels(levels: "GreyLevels", axes: int) -> Standardiser:
    doubts = []
    if levels.air_is_guessed:
        doubts.append("nothing in the scan is darker than its noise, so air is unknown, and there may be no specimen")
    elif levels.noise > NOISIEST_CT * levels.contrast:
        doubts.append("the noise is so strong against the contrast of air and material that thin cracks are lost")
    return Standardiser(1, levels.material, levels.contrast, tuple(doubts), axes, CT_RANGE)


def amplified(standardise: Standardiser, gain: float) -> Standardiser:
    """The lower bound moves along, since clipping a crack's floor would widen it."""
    bounds = standardise.bounds and (standardise.bounds[0] * gain, standardise.bounds[1])
    return replace(standardise, scale=standardise.scale / gain, bounds=bounds)


def measure_exposure(scan: Scan) -> Exposure:
    rows, columns = scan.grid[-2] - scan.databar_rows, scan.grid[-1]
    step = max(1, math.isqrt(rows * columns // SAMPLED_PIXELS))
    apart = math.ceil(scan.grid[0] / SAMPLED_SLICES)
    slices = (slice(apart // 2, None, apart),) if len(scan.grid) == 3 else ()
    sample = np.asarray(scan.pixels[*slices, :rows:step, ::step], np.float64)
    peak = float(np.abs(sample).max())
    if scan.channels == 3:
        sample = sample @ LUMINANCE
    return Exposure(float(sample.mean()), float(sample.std()), peak)


def require_channels(scan: Scan, normalisation: Normalisation) -> None:
    if normalisation.by_air and scan.channels > 1:
        raise ImageError(f"{scan.name} has {scan.channels} channels, and the model is for CT. Give grey values.")
    if scan.channels not in normalisation.accepted_channels:
        raise ImageError(
            f"{scan.name} has {scan.channels} channel(s), and the model was trained on {normalisation.channels}. "
            "Give images like those it was trained on, or train a model on this kind."
        )


def standardiser(scan: Scan, normalisation: Normalisation) -> Standardiser:
    """Raises ImageError when the scan's channels or bit depth have no single meaning for this model."""
    require_channels(scan, normalisation)
    if normalisation.by_air:
        from flawlens.filters.specimen import find_specimen

        return by_levels(find_specimen(scan.pixels, scan.spacing).levels, len(scan.grid))
    exposure = measure_exposure(scan)
    full_scale = normalisation.full_scales.get(scan.dtype.name) or _convert_depth(scan, exposure, normalisation)
    doubt = _unfamiliar(exposure, full_scale, normalisation)
    if normalisation.per_scan:
        # The floor keeps the noise of a featureless image from being blown up into flaws.
        offset, scale = exposure.mean, max(exposure.deviation, normalisation.deviations[0] * full_scale / 1.5)
    else:
        offset, scale = normalisation.means[1] * full_scale, normalisation.deviations[1] * full_scale
    return Standardiser(normalisation.channels, offset, scale, (doubt,) if doubt else (), len(scan.grid))


def _convert_depth(scan: Scan, exposure: Exposure, normalisation: Normalisation) -> float:
    """The one full scale under which a scan of another data type looks like the training images."""
    stated = (255.0,) if scan.dtype == np.uint8 else (2.0**scan.bits - 1,) if scan.bits else FULL_SCALES
    fitting = [scale for scale in stated if exposure.peak <= max(scale, 1.5)]
    # Where the depth is known, an odd exposure is a doubt about the image and no failure to convert it.
    if len(stated) > 1:
        fitting = [scale for scale in fitting if not _unfamiliar(exposure, scale, normalisation)]
    if len(fitting) != 1:
        raise ImageError(
            f"{scan.name} holds {scan.dtype.name} values up to {exposure.peak:g}, the model was trained on "
            f"{' and '.join(normalisation.full_scales)}, and no single conversion between them fits. "
            "Save it like the training images, or train a model on this kind."
        )
    return fitting[0]


def _unfamiliar(exposure: Exposure, full_scale: float, normalisation: Normalisation) -> str | None:
    """Why the exposure lies beyond what training and its augmentation covered, if it does."""
    mean, deviation = exposure.mean / full_scale, exposure.deviation / full_scale
    (darkest, _, brightest), (flattest, typical, harshest) = normalisation.means, normalisation.deviations
    if deviation < flattest / 4:
        return "the image is blank or has far less contrast than any training image"
    if deviation > harshest * 3:
        return "the image has far more contrast than any training image"
    if mean < darkest - max(typical, abs(darkest) / 2):
        return "the image is far darker than any training image"
    if mean > brightest + max(typical, abs(brightest) / 2):
        return "the image is far brighter than any training image"
    return None
