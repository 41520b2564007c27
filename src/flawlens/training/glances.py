"""Run the frozen encoder over images once, and keep the little of each that a classifier's heads need."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from flawlens.console import progress_bar
from flawlens.inference.class_tiles import CONTRAST, PATCH, PEAK_PATCHES, attention, tile_input, tiles
from flawlens.inference.normalisation import Standardiser, measure_exposure
from flawlens.networks.classifier import FEATURES, Classifier, features
from flawlens.scan import Scan

PEAK_FEATURES = 256
CONTEXT_PATCHES = 48
FEWEST_PATCHES = 256
"""Smaller images are enlarged to this."""
WHITENING_IMAGES, HELD_PATCHES, WHITENING_PATCHES = 160, 100_000, 40_000
DESCRIBED_PATCHES = 150_000
TIMED_SIDE = 22

Tokens = tuple[torch.Tensor, torch.Tensor]


@dataclass(frozen=True, eq=False)
class Glance:
    """`averages` are the whitened patches under each row of attention, end to end; `peaks` the most surprising ones.

    `sample` is for fine-tuning: the early tokens of those peaks and of some other patches, each followed by the
    logarithm of the number of patches that it stands for. `surprise` is the median.
    """

    averages: torch.Tensor
    peaks: torch.Tensor
    sample: torch.Tensor
    surprise: float


def natural_zoom(pixels: float) -> float:
    """For images of so many pixels."""
    return max(1, PATCH * math.sqrt(FEWEST_PATCHES / pixels))


@torch.no_grad()
def seconds_per_patch(network: Classifier, channels: int) -> float:
    image = torch.zeros(1, channels, *[TIMED_SIDE * PATCH] * 2, device=network.encoder.cls_token.device)
    durations = []
    for _ in range(3):
        began = time.monotonic()
        network.encoder(image)[1].cpu()
        durations.append(time.monotonic() - began)
    return float(np.median(durations)) / TIMED_SIDE**2


def describe(scans: Iterable[Scan], count: int, *, weights: Path | None) -> np.ndarray:
    """The averages of each of `count` grey or colour scans, one per row. Many scans are seen smaller."""
    network = Classifier(channels=3, weights=weights)
    patches = np.clip(DESCRIBED_PATCHES / count, FEWEST_PATCHES / 2, 2 * FEWEST_PATCHES)

    def view(scan: Scan) -> Iterator[np.ndarray]:
        own, pixels = measure_exposure(scan), math.prod(scan.grid)
        zoom = min(natural_zoom(pixels), PATCH * math.sqrt(patches / pixels))
        return tile_inputs(scan, Standardiser(3, own.mean, (own.deviation or 1) / CONTRAST), zoom)

    with progress_bar() as bar:
        views = map(view, bar.track(scans, count, description="Comparing"))
        return np.stack([glance.averages.view(-1, FEATURES) for glance in glances(network, views)])


def tile_inputs(scan: Scan, standardise: Standardiser, zoom: float) -> Iterator[np.ndarray]:
    return (tile_input(scan, block.core, standardise, zoom) for block in tiles(scan, zoom))


def glances(network: Classifier, images: Iterable[Iterable[np.ndarray]]) -> Iterator[Glance]:
    """One for each image, given as its tiles. The first ones also fit the network's whitening."""
    encoded = (_encoded(network, inputs) for inputs in images)
    held: list[Tokens] = []
    for tokens in encoded:
        held.append(tokens)
        if (count := sum(len(early) for early, _ in held)) >= HELD_PATCHES or len(held) == WHITENING_IMAGES:
            break
    rng = np.random.default_rng(0)
    chosen = (torch.from_numpy(rng.random(len(early)) * count < WHITENING_PATCHES) for early, _ in held)
    network.whitening.cpu().fit(torch.cat([features(e[at], la[at]) for (e, la), at in zip(held, chosen, strict=True)]))
    for early, late in chain((held.pop(0) for _ in range(len(held))), encoded):
        yield _summarised(network, early, late, rng)


@torch.no_grad()
def _encoded(network: Classifier, inputs: Iterable[np.ndarray]) -> Tokens:
    device = network.encoder.cls_token.device
    early, late = zip(*(network.encoder(torch.from_numpy(tile).to(device)) for tile in inputs), strict=True)
    return torch.cat(early, 1)[0].cpu(), torch.cat(late, 1)[0].cpu()


def _summarised(network: Classifier, early: torch.Tensor, late: torch.Tensor, rng: np.random.Generator) -> Glance:
    patches, whitening = features(early, late), network.whitening
    surprise = whitening.surprise(patches).numpy()
    weights, peaks = attention(surprise)
    others = np.setdiff1d(np.arange(len(patches)), peaks) if len(patches) > PEAK_PATCHES else peaks
    context = np.resize(rng.permutation(others), CONTEXT_PATCHES)
    counts = torch.tensor([1.0] * PEAK_PATCHES + [len(others) / CONTEXT_PATCHES] * CONTEXT_PATCHES)
    return Glance(
        averages=whitening(torch.from_numpy(weights) @ patches).flatten(),
        peaks=whitening(patches[peaks])[:, :PEAK_FEATURES].contiguous(),
        sample=torch.column_stack([early[np.concatenate([peaks, context])], counts.log()]).half(),
        surprise=float(np.median(surprise)),
    )
