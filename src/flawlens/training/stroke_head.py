"""A head on fixed pixel features that learns from a few strokes within a fraction of a second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from flawlens.datasets.dataset import UNLABELLED
from flawlens.networks.pixel_features import Level

HIDDEN = 16
STEPS, BATCH, RATE, DECAY = 80, 512, 0.02, 1.0
PAINTED_PIXELS, FEWEST_PER_CLASS, RANDOM_PIXELS = 5000, 300, 2000
PRIOR_ROUNDS, LARGEST_SHIFT = 2, 4


@dataclass(frozen=True, eq=False)
class Painted:
    """Features of labelled pixels with their `classes`, and of pixels from `anywhere`; gain and noise per feature."""

    features: torch.Tensor
    classes: torch.Tensor
    anywhere: torch.Tensor
    trust: torch.Tensor


def sample_painted(levels: Sequence[Level], plane: np.ndarray) -> Painted:
    """`plane` has the class numbers of the image that `levels` describe, and at least one that is labelled."""
    rng, labelled = np.random.default_rng(0), np.flatnonzero(plane != UNLABELLED)
    numbers = plane.ravel()[labelled]
    totals = np.bincount(numbers)
    kept = np.minimum(totals, np.maximum(totals * PAINTED_PIXELS // len(labelled), FEWEST_PER_CLASS))
    places = np.concatenate([rng.choice(labelled[numbers == n], kept[n], replace=False) for n in np.flatnonzero(kept)])

    def features_at(places: np.ndarray) -> torch.Tensor:
        centres = (np.column_stack(np.unravel_index(places, plane.shape)) + 0.5) / tuple(levels[0].maps.shape[2:])
        grid = torch.from_numpy(2 * centres[:, ::-1] - 1).float()[None, None]
        rows = [functional.grid_sample(each.maps, grid, padding_mode="border", align_corners=False) for each in levels]
        return torch.cat(rows, 1)[0, :, 0].T

    return Painted(
        features_at(places),
        torch.from_numpy(plane.ravel()[places]).long(),
        features_at(rng.integers(plane.size, size=RANDOM_PIXELS)),
        torch.tensor([(level.gain, level.noise) for level in levels for _ in range(level.maps.shape[1])]).T,
    )


def can_learn(painted: Sequence[Painted]) -> bool:
    return len({number for each in painted for number in each.classes.unique().tolist()}) > 1


class StrokeHead:
    """One hidden layer. Being linear up to there, it is applied to each level at that level's own resolution."""

    def __init__(self, painted: Sequence[Painted], seed: int = 0) -> None:
        features, (gains, noise) = torch.cat([each.features for each in painted]), painted[0].trust
        self.classes, targets = torch.cat([each.classes for each in painted]).unique(return_inverse=True)
        mean, scale = features.mean(0), gains / (features.std(0) + 1e-3)
        first, first_bias, self.last, self.last_bias = _fit((features - mean) * scale, targets, noise * gains, seed)
        self.first = first * scale
        self.first_bias = first_bias - self.first @ mean

        # People paint a rare flaw out of all proportion, so its share is estimated anew (Saerens et al., 2002).
        anywhere = torch.cat([each.anywhere for each in painted])
        logits = _forward(anywhere, self.first, self.first_bias, self.last, self.last_bias)
        shares, shift = torch.bincount(targets) / len(targets), torch.zeros(len(self.classes))
        for _ in range(PRIOR_ROUNDS):
            shift = ((logits + shift).softmax(1).mean(0) / shares).log().clamp(-LARGEST_SHIFT, LARGEST_SHIFT)
        self.last_bias += shift

    def __call__(self, levels: Sequence[Level]) -> tuple[np.ndarray, np.ndarray]:
        """The class of each pixel, and by how much its logit leads the next."""
        parts = self.first.split([level.maps.shape[1] for level in levels], 1)
        hidden = self.first_bias.view(1, 1, 1, -1)
        for level, part in zip(reversed(levels), reversed(parts), strict=True):
            hidden = functional.interpolate(hidden.permute(0, 3, 1, 2), level.maps.shape[2:], mode="bilinear")
            hidden = hidden.permute(0, 2, 3, 1).contiguous()
            hidden.view(-1, HIDDEN).addmm_(level.maps[0].flatten(1).T, part.T)
        logits = torch.addmm(self.last_bias[:, None], self.last, hidden.relu_().view(-1, HIDDEN).T).numpy()
        found = np.zeros(logits.shape[1], np.uint8)
        best = second = np.full(logits.shape[1], -np.inf, np.float32)
        for number, own in zip(self.classes.tolist(), logits, strict=True):  # Far quicker than argmax and sorting.
            found[own > best] = number
            best, second = np.maximum(best, own), np.maximum(second, np.minimum(best, own))
        return found.reshape(hidden.shape[1:3]), (best - second).reshape(hidden.shape[1:3])


def _fit(features: torch.Tensor, targets: torch.Tensor, noise: torch.Tensor, seed: int) -> list[torch.Tensor]:
    generator, width, class_count = torch.Generator().manual_seed(seed), features.shape[1], int(targets.max()) + 1
    first, last = (
        torch.randn(shape, generator=generator) / (3 * shape[1]) ** 0.5
        for shape in ((HIDDEN, width), (class_count, HIDDEN))
    )
    weights = [each.requires_grad_() for each in (first, torch.zeros(HIDDEN), last, torch.zeros(class_count))]
    optimizer = torch.optim.AdamW(weights, weight_decay=DECAY, fused=True)
    # Drawing fresh noise for every step would take longer than the steps.
    jitter = torch.randn(4 * BATCH, width, generator=generator) * noise
    for step, batch in enumerate(torch.randint(len(targets), (STEPS, BATCH), generator=generator)):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
        optimizer.zero_grad()
        noisy = features[batch] + jitter[3 * BATCH * step // STEPS :][:BATCH]
        functional.cross_entropy(_forward(noisy, *weights), targets[batch]).backward()
        optimizer.step()
    return [each.detach() for each in weights]


def _forward(features: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
    return functional.linear(functional.linear(features, *weights[:2]).relu(), *weights[2:])
