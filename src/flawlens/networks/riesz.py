"""RieszNet (Barisin, Schladitz and Redenbach): Riesz transforms in place of convolutions, for any scale."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, pairwise

import numpy as np
import safetensors.torch
import torch
from scipy.fft import next_fast_len
from torch import nn

from flawlens.networks.layers import BATCH_NORMS, CONVOLUTIONS, Published, Segmenter, logit_count

WIDTHS = {2: (16, 32, 40, 48), 3: (16, 16, 32)}
HALOS = {2: 96, 3: 32}
MIRRORED = {2: 16, 3: 4}
"""Pixels mirrored around the input, since the Fourier transform joins its opposite sides."""


@lru_cache(maxsize=2)
def multipliers(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """The first- and second-order Riesz transforms on the half spectrum of `rfftn`: 5 in 2D, 9 in 3D."""
    lines = [*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1])]
    frequencies = np.meshgrid(*(line.astype(np.float32) for line in lines), indexing="ij", sparse=True)
    length = np.maximum(np.sqrt(sum(along**2 for along in frequencies)), np.float32(1e-12))
    # The Nyquist frequency has no sign, so a multiplier that is odd along its axis must vanish there.
    odd = [np.where(np.abs(along) == 0.5, 0, along) / length for along in frequencies]
    pairs = combinations_with_replacement(range(len(shape)), 2)
    second = [(frequencies[j] / length) ** 2 if j == k else odd[j] * odd[k] for j, k in pairs]
    return torch.from_numpy(np.array([*(-1j * first for first in odd), *second], np.complex64)).to(device)


class RieszMixing(nn.Module):
    """Every transform of every channel, then a 1x1 convolution. Mixing the spectra saves most inverse transforms."""

    def __init__(self, inputs: int, outputs: int, axes: int) -> None:
        super().__init__()
        transforms = axes + math.comb(axes + 1, 2)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, transforms) / math.sqrt(inputs * transforms))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        shape, axes = tuple(features.shape[2:]), tuple(range(2, features.ndim))
        spectrum = torch.fft.rfftn(features.contiguous(), dim=axes).contiguous()
        mixed = features.new_zeros(len(features), len(self.weight), 2 * spectrum[0, 0].numel())
        for weight, multiplier in zip(self.weight.unbind(2), multipliers(shape, features.device), strict=True):
            mixed.baddbmm_(weight.expand(len(features), -1, -1), torch.view_as_real(spectrum * multiplier).flatten(2))
        spectrum = torch.view_as_complex(mixed.unflatten(2, (*spectrum.shape[2:], 2)))
        return torch.fft.irfftn(spectrum, shape, dim=axes) + self.bias.view(-1, *[1] * len(shape))


class RieszNet(Segmenter):
    """It sees the whole image, ever more faintly with distance, so its halo is a choice and not a bound."""

    stride = 1
    runtime = "torch"
    bytes_per_pixel = 900

    def __init__(self, *, channels: int, class_count: int, axes: int) -> None:
        super().__init__()
        self.axes, self.halo = axes, HALOS[axes]
        self.layers = nn.Sequential(*(
            nn.Sequential(RieszMixing(inputs, outputs, axes), BATCH_NORMS[axes](outputs, affine=False), nn.ReLU(True))
            for inputs, outputs in pairwise((channels, *WIDTHS[axes]))
        ))  # fmt: skip
        self.head = CONVOLUTIONS[axes](WIDTHS[axes][-1], logit_count(class_count), 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        margin, shape = MIRRORED[self.axes], image.shape[2:]
        for axis, length in enumerate(shape, 2):
            after = next_fast_len(length + 2 * margin, real=True) - length - margin
            places = np.pad(np.arange(length), (margin, after), "symmetric")
            image = image.index_select(axis, torch.from_numpy(places).to(image.device))
        return self.head(self.layers(image))[..., *(slice(margin, margin + length) for length in shape)]


def restored_predictor(
    weights: bytes, *, channels: int, classes: Sequence[str], axes: int
) -> Callable[[np.ndarray], np.ndarray]:
    """From the content of a model's weights file, which holds one network or an ensemble."""
    stored = safetensors.torch.load(weights)
    members = {name.split(".")[1] for name in stored}
    module = Published([RieszNet(channels=channels, class_count=len(classes), axes=axes) for _ in members])
    module.load_state_dict(stored)
    return module.eval().predict
