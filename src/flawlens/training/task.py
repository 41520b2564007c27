"""What planning and running need to know of a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch

from flawlens.blocks import Window
from flawlens.inference.card import ModelCard
from flawlens.inference.model import Model
from flawlens.networks.layers import Network
from flawlens.training.checkpoint import History
from flawlens.training.examples import Example
from flawlens.training.plan import Plan, Settings
from flawlens.training.sampling import Sampler
from flawlens.training.survey import Survey

if TYPE_CHECKING:
    from flawlens.training.planning import Job

WeightFinder = Callable[[str], Path | None]
"""The file of the pretrained weights of this name, or None where the network is not to start from them."""


@dataclass(frozen=True, eq=False)
class Trained:
    card: ModelCard
    files: dict[str, bytes]
    histories: list[History]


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


class Learning(Protocol):
    def __call__(self, job: "Job", *, deadline: float, device: torch.device, checkpoints: Path) -> Trained: ...


@dataclass(frozen=True)
class ImageTask:
    """A task of whole images. `build` takes the plan and the numbers of channels and classes.

    `learn` does all that follows planning, the split included: it fits, calibrates, scores and exports.
    """

    suggest: Callable[[Survey, Sequence[Example], Plan], Settings]
    build: Callable[[Plan, int, int, WeightFinder], Network]
    learn: Learning
