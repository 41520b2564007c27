"""Features of good images, as they are and with simulated blemishes: all that an anomaly model learns from."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import torch
from torch.nn import functional

from flawlens.console import progress_bar
from flawlens.inference.normalisation import Normalisation, standardiser
from flawlens.inference.stretching import Stretched
from flawlens.networks.anomaly import CELL, Features
from flawlens.simulation.blemishes import INSIDE, add_blemishes
from flawlens.training.examples import Example

CROP = 512
CLEAN_EVERY = 4
FEWEST_ROUNDS = 8

Part = Sequence[Example]
"""The images of one group."""


@dataclass(frozen=True, eq=False)
class FoldFeatures:
    """Of one fold. Each entry has a row of features per cell.

    `clean` holds whole crops, `sound` the cells of other crops that are clear of their blemishes, and `blemishes` the
    cells of one blemish each.
    """

    clean: list[torch.Tensor] = field(default_factory=list)
    sound: list[torch.Tensor] = field(default_factory=list)
    blemishes: list[torch.Tensor] = field(default_factory=list)


@torch.no_grad()
def gather_features(
    folds: Sequence[Sequence[Part]],
    features: Features,
    normalisation: Normalisation,
    rng: np.random.Generator,
    *,
    pixels: float,
    deadline: float,
) -> list[FoldFeatures]:
    """From crops of so many `pixels` in all, or fewer by the `deadline`. Also standardises the `features`."""
    gathered, done = [FoldFeatures() for _ in folds], 0

    def crop_of(part: Part) -> np.ndarray:
        scan = part[int(rng.integers(len(part)))].scan
        stretched = Stretched(scan, standardiser(scan, normalisation), CELL)
        crop = np.moveaxis(stretched.batch(tuple(_side(length, rng) for length in stretched.grid))[0], 0, -1)
        return np.ascontiguousarray(crop[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])])

    def cells_of(crop: np.ndarray) -> torch.Tensor:
        return features(torch.from_numpy(crop).permute(2, 0, 1)[None].to(features.centre.device))[0].cpu()

    with progress_bar() as bar:
        task = bar.add_task("Studying the good images", total=pixels)
        for turn in count():
            if turn >= FEWEST_ROUNDS and (done >= pixels or time.monotonic() > deadline):
                break
            for parts, cells in zip(folds, gathered, strict=True):
                if turn % CLEAN_EVERY:
                    crop, marks = add_blemishes(rng, *(crop_of(parts[i]) for i in rng.integers(len(parts), size=2)))
                    _sort(cells_of(crop), marks, cells)
                else:
                    crop = crop_of(parts[turn // CLEAN_EVERY % len(parts)])
                    cells.clean.append(cells_of(crop).flatten(0, 1))
                done += crop[..., 0].size
            bar.update(task, completed=done)
    _standardise(gathered, features)
    return gathered


def _side(length: int, rng: np.random.Generator) -> slice:
    """Of a crop, on the cells that inspection uses. Its middle is drawn anywhere, so that borders get their share."""
    start = max(min(int(rng.integers(length)) // CELL * CELL - CROP // 2, length - CROP), 0)
    return slice(start, min(start + CROP, length))


def _sort(grid: torch.Tensor, marks: np.ndarray, cells: FoldFeatures) -> None:
    def cover(marked: np.ndarray) -> torch.Tensor:
        return functional.avg_pool2d(torch.from_numpy(marked)[None].float(), CELL)

    cells.sound.append(grid[functional.max_pool2d(cover(marks > 0), 3, 1, 1)[0] == 0])
    for number in np.flatnonzero(np.bincount(marks.ravel())[1:INSIDE]) + 1:
        shares = cover(marks == number)[0]
        cells.blemishes.append(grid[shares > 0.3 * shares.max()])


def _standardise(gathered: Sequence[FoldFeatures], features: Features) -> None:
    clean = torch.cat([crop for cells in gathered for crop in cells.clean])
    centre, scale = clean.mean(0), clean.std(0) + 0.1 * clean.std(0).mean()
    features.centre.copy_(centre)
    features.scale.copy_(scale)
    for cells in gathered:
        for rows in (*cells.clean, *cells.sound, *cells.blemishes):
            rows.sub_(centre).div_(scale)
