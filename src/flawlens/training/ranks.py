"""What the processes of a data-parallel run do together. Each must make the same calls in the same order."""

import atexit
from collections.abc import Sequence
from typing import TypeVar

import torch
import torch.distributed as distributed

from flawlens.errors import UsageError
from flawlens.training.launch import process_count

Value = TypeVar("Value")


def join(device: torch.device) -> None:
    if process_count() > 1 and not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)


def _gathered(value: float) -> list[float]:
    """Every process's value, by rank."""
    if process_count() == 1:
        return [value]
    own = torch.tensor([value], dtype=torch.float64, device="cuda" if distributed.get_backend() == "nccl" else "cpu")
    values = [torch.empty_like(own) for _ in range(process_count())]
    distributed.all_gather(values, own)
    return torch.cat(values).tolist()


def agreed(value: float) -> float:
    """The leader's value. Whatever decides on the next step goes through here, since clocks and statistics differ."""
    return _gathered(value)[0]


def require_same(value: float, what: str) -> None:
    if len(set(_gathered(value))) > 1:
        raise UsageError(
            f"The processes do not see the same {what}. Give each the same command, with the data and the output on "
            "storage that they share."
        )


def wait_for_all() -> None:
    _gathered(0)


def average(parameters: Sequence[torch.Tensor], loss: torch.Tensor) -> float:
    """Replace each gradient by its mean over the processes, and give the mean loss."""
    if process_count() == 1:
        return loss.item()
    # A batch without flaws may leave a part of the network without gradients in one process only.
    gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
    joined = torch.cat([each.reshape(-1) for each in (loss.detach(), *gradients)])
    distributed.all_reduce(joined)
    mean_loss, *means = joined.div_(process_count()).split([1, *(each.numel() for each in gradients)])
    for parameter, gradient, mean in zip(parameters, gradients, means, strict=True):
        parameter.grad = gradient.copy_(mean.view(gradient.shape))
    return mean_loss.item()
