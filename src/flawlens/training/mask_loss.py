"""The loss of a segmenter."""

import torch
from torch.nn import functional

CROP_SLACK = 0.01
"""A crop's Dice is lenient with flaws and false alarms below this share of it."""


def segmentation_loss(
    logits: torch.Tensor, mask: torch.Tensor, valid: torch.Tensor, *, dice_weight: float, per_crop: bool = False
) -> torch.Tensor:
    """Cross-entropy (binary for a single logit) plus Dice over the batch. Pixels that are not `valid` add nothing.

    With Dice `per_crop`, a hairline crack counts as much as a wide one, and a false alarm in a sound crop counts too.
    `valid` may hold weights, which apply to the cross-entropy.
    """
    weight, counts = valid[:, None].float(), valid[:, None] > 0
    if logits.shape[1] == 1:
        truth = mask[:, None].float()
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, weight, reduction="sum")
        found, truth = logits.sigmoid() * counts, truth * counts
    else:
        numbers = torch.arange(logits.shape[1], device=logits.device).view(-1, *[1] * (mask.ndim - 1))
        truth = (mask[:, None] == numbers) & counts
        # With the classes as the last axis in memory, softmax over so few of them is several times slower.
        log_found = logits.contiguous().log_softmax(1)
        entropy = -(log_found * truth * weight).sum()
        found, truth = log_found[:, 1:].exp() * counts, truth[:, 1:]
    axes = [*(() if per_crop else (0,)), *range(2, logits.ndim)]
    area, slack = truth.sum(axes), CROP_SLACK * mask[0].numel() if per_crop else 1
    dice = 1 - (2 * (found * truth).sum(axes) + slack) / (found.sum(axes) + area + slack)
    # Dice of a class that the batch lacks would only push that class towards never being found.
    return entropy / weight.sum().clamp(min=1) + dice_weight * (dice if per_crop else dice * (area > 0)).mean()
