"""The linear heads of a classifier. They fit in seconds, so every image can be scored by heads that never saw it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

PENALTIES = (3e-4, 3e-3, 3e-2, 3e-1)
RIDGE_GAIN = 6
"""Brings a ridge regression's output, from 0 to 1, to about the size of logits."""
PEAK_PENALTY = 0.025
"""Over the number of groups."""
ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class Table:
    """A row per glance. `labels` count the learnt classes from 0, and `folds` say when a row is held out."""

    averages: Tensor
    peaks: Tensor
    labels: Tensor
    groups: Tensor
    folds: Tensor
    unflipped: Tensor
    class_count: int

    def where(self, rows: Tensor) -> "Table":
        columns = (self.averages, self.peaks, self.labels, self.groups, self.folds, self.unflipped)
        return Table(*(column[rows] for column in columns), self.class_count)  # type: ignore[call-arg, arg-type]

    @property
    def weights(self) -> Tensor:
        """They sum to 1, and every class gets as much."""
        weights = 1 / self.labels.bincount()[self.labels]
        return weights / weights.sum()

    def losses(self, logits: Tensor) -> Tensor:
        """Smoothing keeps a few parts that are all sorted right from giving certainty (Platt)."""
        smoothing = 1 / (len(self.groups.unique()) + 2)
        return self.weights * functional.cross_entropy(logits, self.labels, reduction="none", label_smoothing=smoothing)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Tensor
    bias: Tensor

    def __call__(self, logits: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(logits), -1) @ self.weights + self.bias

    def within(self, outer: "Mixture") -> "Mixture":
        """As one, where the first logits that `outer` takes are the result of this."""
        share, others = outer.weights[0], outer.weights[1:]
        return Mixture(torch.cat([share * self.weights, others]), share * self.bias + outer.bias)


def average_heads(table: Table, penalties: Sequence[float]) -> list[nn.Linear]:
    """A ridge regression for each penalty."""
    rows = functional.pad(table.averages, (0, 1), value=10)  # So large that the bias goes unpenalised.
    weighted = rows.T * table.weights
    matrix, targets = weighted @ rows, weighted @ torch.eye(table.class_count)[table.labels]
    heads = []
    for penalty in penalties:
        solution = RIDGE_GAIN * torch.linalg.solve(matrix + penalty * torch.eye(len(matrix)), targets)
        heads.append(linear(solution[:-1].T, solution[-1] * rows[0, -1]))
    return heads


def peak_head(table: Table) -> nn.Linear:
    """Multiple-instance learning: one patch can decide an image's class, and which one is not given."""
    head = linear(torch.zeros(table.class_count, table.peaks.shape[2]), torch.zeros(table.class_count))
    penalty, weights = PEAK_PENALTY / len(table.groups.unique()), table.weights

    def loss() -> Tensor:
        losses = functional.cross_entropy(head(table.peaks).logsumexp(1), table.labels, reduction="none")
        return weights @ losses + penalty * head.weight.square().sum()

    _minimise(loss, list(head.parameters()))
    return head


@torch.no_grad()
def out_of_fold(table: Table, fit: Callable[[Table], Callable[[Table], Tensor]]) -> Tensor:
    """What `fit` makes of each unflipped row when it learns from the other folds."""
    folds = table.folds[table.unflipped]
    parts = [
        fit(table.where(table.folds != fold))(table.where((table.folds == fold) & table.unflipped))
        for fold in folds.unique()
    ]
    return torch.cat(parts)[folds.argsort(stable=True).argsort()]


def best_penalty(table: Table) -> tuple[float, Tensor, float]:
    """With its out-of-fold logits, and their loss once they are calibrated."""

    def fit(training: Table) -> Callable[[Table], Tensor]:
        heads = average_heads(training, PENALTIES)
        return lambda held: torch.stack([head(held.averages) for head in heads], 1)

    held, logits = table.where(table.unflipped), out_of_fold(table, fit).unbind(1)
    losses = [float(held.losses(mixture(held, [own])([own])).sum()) for own in logits]
    best = losses.index(min(losses))
    return PENALTIES[best], logits[best], losses[best]


def peak_logits(table: Table) -> Tensor:
    """Out of fold."""
    return out_of_fold(table, lambda training: partial(_by_peaks, peak_head(training)))


def mixture(held: Table, logits: Sequence[Tensor]) -> Mixture:
    """What makes calibrated probabilities of held-out logits.

    A head recognises new parts of a class the less, the fewer it has seen. So the bias grows with a class's rarity.
    """
    parts = torch.tensor([len(held.groups[held.labels == label].unique()) for label in range(held.class_count)])
    rarity = -parts.clamp(min=1).log()
    logarithms, slope, own = (torch.zeros(size, requires_grad=True) for size in (len(logits), 1, held.class_count))

    def current() -> Mixture:
        return Mixture(logarithms.exp(), slope * rarity + own)

    def loss() -> Tensor:
        # A few parts say little about which head is better, or which class is harder.
        unevenness = (logarithms - logarithms.mean()).square().sum() + own.square().sum() / 2
        return held.losses(current()(logits)).sum() + unevenness / parts.sum()

    _minimise(loss, [logarithms, slope, own])
    with torch.no_grad():
        return current()


def calibrated_out_of_fold(held: Table, logits: Sequence[Tensor]) -> Tensor:
    """Each fold under the mixture that suits the others."""
    result = torch.zeros_like(logits[0])
    for own in (held.folds == fold for fold in held.folds.unique()):
        result[own] = mixture(held.where(~own), [each[~own] for each in logits])(logits)[own]
    return result


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(bias))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def _by_peaks(head: nn.Linear, table: Table) -> Tensor:
    return head(table.peaks).logsumexp(1)


def _minimise(loss: Callable[[], Tensor], parameters: list) -> None:
    solver = torch.optim.LBFGS(parameters, max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        solver.zero_grad()
        (value := loss()).backward()
        return value.detach()

    solver.step(evaluate)
