"""Fit the parts of the anomaly network to gathered cells."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flawlens.networks.anomaly import COMPONENTS, FEATURES, AnomalyScorer, Mixture
from flawlens.training.anomaly_features import FoldFeatures
from flawlens.training.stepping import Batch, Objective

MIXTURE_CELLS = 40_000
CLUSTERING_ROUNDS = 6
PRIOR_CELLS = FEATURES
"""Each Gaussian borrows the weight of so many cells from the covariance that all share."""

BLEMISHES, CELLS_A_BLEMISH = 48, 3
CANDIDATES, HARDEST, ORDINARY = 2048, 96, 128
FALSE_ALARM_WEIGHT = 3
FEATURE_NOISE = 0.3


@torch.no_grad()
def fit_mixture(folds: Sequence[FoldFeatures], rng: np.random.Generator) -> Mixture:
    """A Gaussian with a full covariance for each k-means cluster of the clean cells."""
    cells = torch.cat([crop for fold in folds for crop in fold.clean])
    cells = cells[rng.permutation(len(cells))[:MIXTURE_CELLS]]
    centres = cells[rng.integers(len(cells), size=COMPONENTS)]
    for _ in range(CLUSTERING_ROUNDS):
        nearest = torch.cdist(cells, centres).argmin(1)
        # Counting the old centre as a member keeps an empty cluster where it is.
        centres = centres.index_add(0, nearest, cells) / (1 + nearest.bincount(minlength=COMPONENTS))[:, None]
    offsets = [cells[nearest == number] - centre for number, centre in enumerate(centres)]
    scatters = torch.stack([own.T @ own for own in offsets]).double()
    shared = scatters.sum(0) / len(cells) + 1e-3 * torch.eye(FEATURES)
    counts = nearest.bincount(minlength=COMPONENTS)[:, None, None]
    whitening = torch.linalg.cholesky((scatters + PRIOR_CELLS * shared) / (counts + PRIOR_CELLS)).inverse().float()
    mixture = Mixture()
    mixture.whiten.weight.copy_(whitening.flatten(0, 1))
    mixture.whiten.bias.copy_(-(whitening @ centres[..., None]).flatten())
    return mixture


class Discriminators(nn.ModuleList):
    """One for each fold, trained side by side on the other folds."""

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        noisy = cells + FEATURE_NOISE * torch.randn(cells.shape[1:])
        return torch.stack([head(own) for head, own in zip(self, noisy, strict=True)])

    def objective(self, folds: Sequence[FoldFeatures]) -> Objective:
        sound, sound_fold = _joined([(*fold.clean, *fold.sound) for fold in folds])
        blemished, _ = _joined([fold.blemishes for fold in folds])
        sizes = np.array([len(cells) for fold in folds for cells in fold.blemishes])
        starts = sizes.cumsum() - sizes
        blemish_fold = np.repeat(range(len(folds)), [len(fold.blemishes) for fold in folds])
        pools = [(np.flatnonzero(sound_fold != k), np.flatnonzero(blemish_fold != k)) for k in range(len(folds))]

        @torch.no_grad()
        def draw(rng: np.random.Generator) -> Batch:
            batches = []
            for head, (sound_rows, blemishes) in zip(self, pools, strict=True):
                chosen = rng.choice(blemishes, (BLEMISHES, 1))
                rows = starts[chosen] + rng.integers(sizes[chosen], size=(BLEMISHES, CELLS_A_BLEMISH))
                # An image scores as its worst cell, so the rare sound cells that look flawed matter most.
                candidates = sound[rng.choice(sound_rows, CANDIDATES)]
                hardest = head(torch.from_numpy(candidates)).topk(HARDEST).indices.numpy()
                batches.append(np.concatenate([blemished[rows.ravel()], candidates[hardest], candidates[:ORDINARY]]))
            return (np.stack(batches),)

        return Objective(draw, _loss, [])


def _joined(by_fold: Sequence[Sequence[torch.Tensor]]) -> tuple[np.ndarray, np.ndarray]:
    """All rows, and the fold of each."""
    counts = [sum(map(len, own)) for own in by_fold]
    return torch.cat([rows for own in by_fold for rows in own]).numpy(), np.repeat(range(len(by_fold)), counts)


def _loss(logits: torch.Tensor) -> torch.Tensor:
    """A blemish counts as found when any of its cells is."""
    blemished, sound = logits.tensor_split([BLEMISHES * CELLS_A_BLEMISH], 1)
    found = blemished.unflatten(1, (BLEMISHES, -1)).logsumexp(-1) - math.log(CELLS_A_BLEMISH)
    return functional.softplus(-found).mean() + FALSE_ALARM_WEIGHT * functional.softplus(sound).mean()


@torch.no_grad()
def fit_fusion(fusion: nn.Linear, networks: Sequence[AnomalyScorer], held_out: Sequence[FoldFeatures]) -> None:
    """Weigh both kinds of evidence by how their peaks vary on crops that they were not fitted to."""
    pairs = zip(networks, held_out, strict=True)
    evidence = [network.evidence(crop) for network, cells in pairs for crop in cells.clean]
    weights = 1 / (torch.stack([crop.amax(0) for crop in evidence]).std(0) + 1e-3)
    peaks = torch.stack([(crop @ weights).max() for crop in evidence])
    deviation = peaks.std().clamp(min=1)
    fusion.weight.copy_(weights / deviation)
    fusion.bias.fill_(-peaks.median() / deviation)
