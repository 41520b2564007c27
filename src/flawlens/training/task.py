"""What planning and running need to know of a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from flawlens.blocks import Window
from flawlens.inference.card import ModelCard
from flawlens.inference.model import Model
from flawlens.training.examples import Example
from flawlens.training.plan import Plan, Settings
from flawlens.training.sampling import Sampler
from flawlens.training.survey import Survey


@dataclass(frozen=True)
class Task:
    """`suggest` also gets the plan as the user left it.

    `hold_out` runs a model on a piece that it never saw. From all that gave, `calibrate` finds the thresholds, unless
    the plan fixes them, and `score` the validation summary for the finished card. Both get each piece's group.
    """

    suggest: Callable[[Survey, Sequence[Example], Plan], Settings]
    smallest_areas: Callable[[Survey], tuple[int, ...]]
    sampler: type[Sampler]
    loss: Callable[[Plan], Callable[..., torch.Tensor]]
    hold_out: Callable[[Model, Example, Window], Any]
    calibrate: Callable[[Sequence[Any], int, Sequence[str]], tuple[float, ...]]
    score: Callable[[Sequence[Any], ModelCard, Sequence[str]], dict[str, Any]]
