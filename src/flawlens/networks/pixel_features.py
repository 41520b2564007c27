"""Fixed features that describe each pixel: filters for its detail, and a pretrained encoder for its surroundings."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch

from flawlens.blocks import Window
from flawlens.networks.pretrained import short_encoder

ENCODER_TRUST = ((1, 0.3), (0.5, 0.7), (0.5, 1.5), (0.4, 2))
"""Gain and noise of the encoder's levels. A stroke covers few cells of a coarse one, which are soon memorised."""
STRIDE = 2 ** len(ENCODER_TRUST)
TEXTURE_STRIDE = 8
SAMPLED_SIDE = 512


@dataclass(frozen=True, eq=False)
class Level:
    """Maps as (1, n, y, x). A head weighs them by `gain`, and learns them under `noise`, in their deviations."""

    maps: torch.Tensor
    gain: float
    noise: float


class PixelFeatures:
    """Without `weights` there are only the filters."""

    def __init__(self, weights: Path | None) -> None:
        self.encoder = weights and short_encoder(len(ENCODER_TRUST), channels=3, weights=weights, frozen=0)[0].eval()

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray, window: Window) -> list[Level]:
        """Of a window of a whole image. The maps may reach past its far sides; the finest come first."""
        if pixels.ndim == 3 and pixels.shape[2] != 3:
            pixels = pixels[..., :3] if pixels.shape[2] > 3 else pixels[..., 0]
        step = 1 + max(pixels.shape) // SAMPLED_SIDE
        sample = pixels[::step, ::step].astype(np.float32)
        image = (pixels[window].astype(np.float32) - sample.mean()) / (sample.std() or np.float32(1))
        image = cv2.copyMakeBorder(image, 0, -image.shape[0] % STRIDE, 0, -image.shape[1] % STRIDE, cv2.BORDER_REFLECT)
        image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
        levels = _filtered(image)
        if self.encoder:
            batch = torch.from_numpy(image).permute(2, 0, 1)[None]
            found = self.encoder.forward_intermediates(batch, range(len(ENCODER_TRUST)), intermediates_only=True)
            levels += [Level(maps, *trust) for maps, trust in zip(found, ENCODER_TRUST, strict=True)]
            levels.append(Level(_stacked([_blur(each, 3) for each in found[-1][0].contiguous().numpy()]), 0.4, 1.5))
        return sorted(levels, key=lambda level: -level.maps.shape[-1])


def _filtered(image: np.ndarray) -> list[Level]:
    red, green, blue = cv2.split(image)
    grey, tints = (red + green + blue) / 3, [_blur(red - green, 1), _blur(blue - green, 1)]
    scales = [grey, *(_blur(grey, sigma) for sigma in (1, 2, 4, 8, 16))]
    bands = [fine - coarse for fine, coarse in pairwise(scales)]
    slopes = [cv2.magnitude(cv2.Sobel(each, -1, 0, 1), cv2.Sobel(each, -1, 1, 0)) for each in scales[1:3]]
    curvatures = [curvature for each in scales[1:4] for curvature in _curvatures(each)]
    textures = [
        cv2.resize(each, None, fx=1 / TEXTURE_STRIDE, fy=1 / TEXTURE_STRIDE, interpolation=cv2.INTER_AREA)
        for each in (grey, *map(np.abs, bands[:3]), *tints)
    ]
    return [
        Level(_stacked([scales[1], *bands, *slopes, *curvatures, *tints]), 3, 0.1),
        Level(_stacked([_blur(each, sigma) for each in textures for sigma in (1, 2, 4, 8)]), 1, 0.5),
    ]


def _curvatures(smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xx, yy, xy = (cv2.Sobel(smooth, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    mean, spread = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    return mean + spread, mean - spread


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _stacked(maps: list[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack(maps))[None]
