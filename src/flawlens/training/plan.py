"""Every setting of a training run, and when it has an effect."""

import json
from collections.abc import Callable, Mapping
from itertools import chain, pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from flawlens.errors import UsageError
from flawlens.tasks import TaskName

Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Settings = dict[str, Any]

CELL_METHODS = ("patch-linear", "patch-mlp", "patch-cnn")
METHODS = {
    "segment": ("pyramid", "unet", "uxception", "slim", "riesz", *CELL_METHODS),
    "detect": ("pyramid", "retinanet"),
    "classify": ("tuned", "frozen"),
    "anomaly": ("patches",),
}
SEGMENTERS = {2: ("pyramid", "unet", "uxception", "riesz", *CELL_METHODS), 3: ("slim", "unet", "riesz")}
"""By the number of axes."""


class Augmentation(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The strongest change of each kind; 0 turns it off. docs/training.md gives the units."""

    flip_x: Share = 0.5
    flip_y: Share = 0.5
    transpose: Share = 0.5
    rotation: Annotated[float, Field(ge=0, le=180)] = 10
    zoom: Annotated[float, Field(ge=0, le=2)] = 0.25
    shear: Share = 0.1
    elastic: NonNegativeFloat = 3
    brightness: NonNegativeFloat = 0.5
    contrast: NonNegativeFloat = 0.35
    blur: NonNegativeFloat = 1.0
    noise: NonNegativeFloat = 0.15
    erasing: Share = 0.05


class Anchors(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The side of the smallest in pixels, their widths over their heights, and the number of sizes in an octave."""

    size: Annotated[float, Field(ge=2, le=512)] = 32
    ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1, max_length=9)] = (0.5, 1, 2)
    scales: Annotated[int, Field(ge=1, le=9)] = 3


def _nested(levels: tuple[int, ...]) -> tuple[int, ...]:
    if levels[:1] != (1,) or any(coarse <= fine or coarse % fine for fine, coarse in pairwise(levels)):
        raise ValueError("must start with 1 and go on in multiples, like [1, 2, 4]")
    return levels


def _known_method(method: str) -> str:
    if method not in (known := dict.fromkeys(chain.from_iterable(METHODS.values()))):
        raise ValueError(f"must be one of {', '.join(known)}")
    return method


class Plan(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    task: TaskName = "segment"
    method: Annotated[str, AfterValidator(_known_method)] = "pyramid"
    axes: Literal[2, 3] = 2
    levels: Annotated[tuple[Annotated[int, Field(ge=1, le=256)], ...], AfterValidator(_nested)] = (1,)
    pretrained: bool = True
    normalise: Literal["scan", "fixed", "air"] = "fixed"
    scale: Literal[1, 2, 4] = 1
    context: Annotated[int, Field(ge=0, le=3)] = 2
    frozen: Annotated[int, Field(ge=0, le=3)] = 0
    crop: Annotated[int, Field(ge=32, le=2048)] = 256
    batch_size: Annotated[int, Field(ge=2, le=1024)] = 4
    flaw_share: Share = 0.6
    balance: bool = False
    augmentation: Augmentation = Augmentation()
    flip_z: Share = 0.5
    swap_z: Share = 0

    simulate: str | None = None
    simulated_share: Probability = 0.35
    simulated_count: Annotated[int, Field(ge=10, le=20_000)] = 400
    faint_share: Share = 0.35
    concrete_share: Share = 0.25
    simulation: dict[str, Any] = {}

    input_size: Annotated[int, Field(ge=64, le=8192)] | None = None
    transplant: Share = 0
    gamma: Annotated[float, Field(ge=0, le=10)] = 2
    local_contrast: bool = False
    typical_side: PositiveFloat = 32
    views: Literal[1, 2, 4] = 1
    backbone: Literal["resnet50", "resnet18"] = "resnet50"
    anchors: Anchors = Anchors()

    cell: Annotated[int, Field(ge=4, le=64)] = 18

    good: str | None = None
    zoom: Annotated[float, Field(ge=0.02, le=8)] | None = None
    false_alarms: Probability = 0.05

    optimizer: Literal["muon", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat | Literal["find"] = 6e-3
    encoder_rate: NonNegativeFloat = 0.33
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    nesterov: bool = False
    weight_decay: NonNegativeFloat = 0.01
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    dice: Literal["batch", "crop"] = "batch"
    dice_weight: NonNegativeFloat = 1
    edge_weight: Annotated[float, Field(ge=0, le=100)] = 0
    schedule: Literal["cosine", "step", "time", "exponential", "constant"] = "cosine"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    final_rate: Probability = 0.01
    steps: PositiveInt | None = None
    patience: PositiveInt | None = None

    fill_strokes: bool = False
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    label_share: Annotated[float, Field(gt=0, le=1)] = 1
    final_share: Annotated[float, Field(ge=0, le=0.9)] = 0
    folds: Annotated[int, Field(ge=1, le=20)] = 1
    ensemble: bool = False
    threshold: Probability | None = None
    min_area: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    split_seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None

    def settings(self) -> Settings:
        """Those that have an effect."""
        if self.task in IMAGE_SETTINGS:
            return self.model_dump(include={"task", "method", "seed", *IMAGE_SETTINGS[self.task]})
        return self.model_dump(exclude={key for key, has_effect in CONDITIONS.items() if not has_effect(self)})


IMAGE_SETTINGS = {
    "classify": ("pretrained", "normalise", "good", "zoom", "threshold", "steps"),
    "anomaly": ("pretrained", "normalise", "good", "false_alarms", "steps"),
}
"""The settings that have an effect in each task of whole images."""


CONDITIONS: dict[str, Callable[[Plan], bool]] = {
    **dict.fromkeys(("dice", "dice_weight"), lambda plan: plan.task == "segment"),
    **dict.fromkeys(("edge_weight", "min_area"), lambda p: p.task == "segment" and p.method not in CELL_METHODS),
    "cell": lambda plan: plan.method in CELL_METHODS,
    **dict.fromkeys(("input_size", "gamma"), lambda plan: plan.task == "detect"),
    **dict.fromkeys(("context", "frozen"), lambda plan: plan.method in ("pyramid", "patch-cnn")),
    **dict.fromkeys(("local_contrast", "typical_side"), lambda p: (p.task, p.method) == ("detect", "pyramid")),
    "views": lambda plan: (plan.task, plan.method) == ("detect", "pyramid") or plan.method == "patch-cnn",
    "transplant": lambda plan: plan.task == "detect" or plan.method == "patch-cnn",
    **dict.fromkeys(("backbone", "anchors"), lambda plan: plan.method == "retinanet"),
    **dict.fromkeys(("simulated_share", "simulated_count", "simulation"), lambda plan: plan.simulate is not None),
    **dict.fromkeys(("axes", "flip_z", "swap_z"), lambda plan: plan.axes == 3),
    "levels": lambda plan: plan.axes == 3 or plan.normalise == "air",
    **dict.fromkeys(("concrete_share", "faint_share"), lambda p: (p.simulate, p.normalise) == ("cracks", "air")),
    "scale": lambda plan: not plan.input_size if plan.task == "detect" else plan.method == "pyramid",
    "dropout": lambda plan: plan.method not in ("retinanet", "riesz"),
    **dict.fromkeys(("good", "false_alarms", "zoom"), lambda plan: False),
    "fill_strokes": lambda plan: (plan.task, plan.axes) == ("segment", 2) and plan.method not in CELL_METHODS,
    "final_share": lambda plan: plan.folds == 1,
}
"""When each setting that does not always apply has an effect, in segmentation and detection."""

ARCHITECTURE = (
    "task",
    "method",
    "scale",
    "context",
    "frozen",
    "local_contrast",
    "typical_side",
    "backbone",
    "anchors",
    "cell",
)
"""The settings that shape the network, and so must stay as they are in fine-tuning."""


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, key by key, also inside tables."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both_tables else value
    return result


def require_effect(plan: Plan, settings: Settings) -> None:
    """Refuse a method of another task, and what the user set in vain."""
    if plan.method not in METHODS[plan.task]:
        raise UsageError(
            f"{plan.method} is no method for `--task {plan.task}`. Choose from: {', '.join(METHODS[plan.task])}."
        )
    if plan.task == "segment" and plan.method not in SEGMENTERS[plan.axes]:
        data = "volumes" if plan.axes == 3 else "2D images"
        raise UsageError(f"{plan.method} is no method for {data}. Choose from: {', '.join(SEGMENTERS[plan.axes])}.")
    if plan.task != "segment" and plan.normalise == "air":
        raise UsageError('normalise = "air" is for segmenting CT scans. Choose "scan" or "fixed".')
    usual = Plan().model_dump()
    for key in settings.keys() - plan.settings().keys():
        if settings[key] != usual[key]:
            raise UsageError(
                f"{key} has no effect in this run (task {plan.task}, method {plan.method}). Leave it out; "
                "docs/training.md says when it applies."
            )


def as_toml(settings: Mapping[str, Any], indent: str = "") -> str:
    """A plan as lines that can be pasted into a config file."""
    tables = {key: value for key, value in settings.items() if isinstance(value, Mapping)}
    lines = [
        f"{key} = {json.dumps(value)}" for key, value in settings.items() if value is not None and key not in tables
    ]
    lines += [f"{table}.{line}" for table, inner in tables.items() for line in as_toml(inner).splitlines()]
    return "\n".join(indent + line for line in lines)
