"""The loss of a segmenter."""

import torch
from torch.nn import functional


def segmentation_loss(
    logits: torch.Tensor, mask: torch.Tensor, valid: torch.Tensor, *, dice_weight: float
) -> torch.Tensor:
    """Cross-entropy (binary for a single logit) plus Dice over the batch. Pixels that are not `valid` add nothing."""
    weight = valid[:, None].float()
    if logits.shape[1] == 1:
        truth = mask[:, None].float()
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, weight, reduction="sum")
        found, truth = logits.sigmoid() * weight, truth * weight
    else:
        numbers = torch.arange(logits.shape[1], device=logits.device).view(-1, *[1] * (mask.ndim - 1))
        truth = (mask[:, None] == numbers) * weight
        # With the classes as the last axis in memory, softmax over so few of them is several times slower.
        log_found = logits.contiguous().log_softmax(1)
        entropy = -(log_found * truth).sum()
        found, truth = log_found[:, 1:].exp() * weight, truth[:, 1:]
    axes = [0, *range(2, logits.ndim)]
    area = truth.sum(axes)
    dice = 1 - (2 * (found * truth).sum(axes) + 1) / (found.sum(axes) + area + 1)
    # Dice of a class that the batch lacks would only push that class towards never being found.
    return entropy / weight.sum().clamp(min=1) + dice_weight * (dice * (area > 0)).mean()
