"""The losses of the detectors. `truth` and `valid` are as `BoxSampler` gives them."""

import torch
from torch.nn import functional

from flawlens.networks.detector import Proposals, boxes_at, centres_of, sides_of

FEWEST_CELLS = 7
LEAST_FIT = 0.45
BOX_WEIGHT = 2.0
UNSIZED_QUALITY = 0.8
BACKGROUND_BELOW, FLAW_FROM = 0.4, 0.5
ALPHA = 0.25


def cell_loss(found: Proposals, truth: torch.Tensor, valid: torch.Tensor, *, gamma: float) -> torch.Tensor:
    """Each box is learnt by the cells near its middle that fit it best, and their score learns how well they do.

    That is task-aligned assignment (Feng et al., arXiv:2108.07755) with the quality focal loss (Li et al.,
    arXiv:2006.04388), so that the best score also marks the best box.
    """
    with torch.no_grad():
        true = truth[:, None, :, :4]
        sized = truth[:, None, :, 5] > 0
        wanted = _wanted(found.boxes[:, :, None], true, sized)
        iou = _iou(found.boxes[:, :, None], wanted)[0] * torch.where(sized, 1, UNSIZED_QUALITY)
        reach = torch.maximum(sides_of(true) / 2, sides_of(found.priors)[:, None])
        away = (centres_of(found.priors)[:, None] - centres_of(true)).abs() / reach
        fit = (iou + 0.05) ** 2 * (-1.5 * away.square().sum(-1)).exp()
        fit *= (away.amax(-1) < 1) & (truth[:, None, :, 4] > 0)
        weakest = fit.topk(min(FEWEST_CELLS, fit.shape[1]), 1).values[:, -1:]
        best = fit.amax(1, keepdim=True).clamp(min=1e-9)
        fit *= (fit >= torch.minimum(weakest, LEAST_FIT * best)) / best
        share, owner = (fit.sqrt() * (iou * fit.sign()).amax(1, keepdim=True).clamp(min=0.2)).max(2)
        # A large box has many cells, and must not outweigh several small ones.
        weight = (FEWEST_CELLS / fit.count_nonzero(1).clamp(min=FEWEST_CELLS)).sqrt().gather(1, owner)
        owned = truth.gather(1, owner[..., None].expand(-1, -1, truth.shape[2]))
        target = _one_hot(owned[..., 4], found.logits) * share[..., None]
        positive = share > 0
    entropy = functional.binary_cross_entropy_with_logits(found.logits, target, reduction="none")
    focal = entropy * (found.logits.sigmoid() - target).abs().clamp(min=1e-6) ** gamma
    misfit = 1 - _iou(*_paired(found.boxes[positive], owned[positive]))[1]
    weight = torch.where(positive, weight, _valid_at(found.priors, valid))
    total = (focal.sum(2) * weight).sum() + BOX_WEIGHT * (misfit * (share * weight)[positive]).sum()
    return total / (share * weight).sum().clamp(min=len(truth))


def anchor_loss(found: Proposals, truth: torch.Tensor, valid: torch.Tensor, *, gamma: float) -> torch.Tensor:
    """RetinaNet's: focal loss on anchors matched by IoU, and L1 on their offsets. Each box gets its best anchor."""
    total, positives = found.logits.new_zeros(()), 0
    for logits, boxes, rows, counted in zip(
        found.logits, found.boxes, truth, _valid_at(found.priors, valid), strict=True
    ):
        rows = rows[: max(1, int(rows[:, 4].count_nonzero()))]
        iou = _iou(found.priors[:, None], rows[:, :4])[0]
        best, owner = iou.max(1)
        positive = (best >= FLAW_FROM) | ((iou == iou.amax(0)) & (iou > 0)).any(1)
        target = _one_hot(rows[owner, 4] * positive, logits)
        entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
        focal = entropy * (logits.sigmoid() - target).abs().clamp(min=1e-6) ** gamma
        focal = focal * torch.where(target > 0, ALPHA, 1 - ALPHA)
        boxes, wanted = _paired(boxes[positive], rows[owner[positive]])
        shift = (centres_of(boxes) - centres_of(wanted)) / sides_of(found.priors[positive])
        growth = (sides_of(boxes).clamp(min=1e-3) / sides_of(wanted).clamp(min=1e-3)).log()
        total = (
            total + focal[positive | counted & (best < BACKGROUND_BELOW)].sum() + shift.abs().sum() + growth.abs().sum()
        )
        positives += len(boxes)
    return total / max(positives, len(truth))


def _paired(boxes: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Proposals and their targets. A size that is not to be learnt is held, or growing would excuse any offset."""
    sized = rows[:, 5] > 0
    held = torch.where(sized[:, None], boxes, boxes_at(centres_of(boxes), sides_of(boxes).detach()))
    return held, _wanted(boxes.detach(), rows[:, :4], sized)


def _wanted(boxes: torch.Tensor, true: torch.Tensor, sized: torch.Tensor) -> torch.Tensor:
    """Where a true box says nothing of size, a proposal need only be centred on it."""
    return torch.where(sized[..., None], true, boxes_at(centres_of(true), sides_of(boxes)))


def _iou(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Plain, and generalised so that boxes which do not touch are still drawn together."""
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    shared = _area((low[..., 2:] - high[..., :2]).clamp(min=0))
    union = (_area(sides_of(first)) + _area(sides_of(second)) - shared).clamp(min=1e-6)
    return shared / union, shared / union - 1 + union / _area(high[..., 2:] - low[..., :2]).clamp(min=1e-6)


def _area(sides: torch.Tensor) -> torch.Tensor:
    return sides[..., 0] * sides[..., 1]


def _one_hot(class_numbers: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    return (class_numbers[..., None] == torch.arange(1, logits.shape[-1] + 1, device=logits.device)).float()


def _valid_at(priors: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    y, x = centres_of(priors).long().clamp(0, valid.shape[1] - 1).T
    return valid[:, y, x]
