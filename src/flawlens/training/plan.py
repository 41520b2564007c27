"""Every setting of a training run, and how a user overrides them."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from flawlens.errors import UsageError

Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Settings = dict[str, Any]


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


class Plan(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    method: Literal["pyramid", "unet", "uxception"] = "pyramid"
    pretrained: bool = True
    normalise: Literal["scan", "fixed"] = "fixed"
    scale: Literal[1, 2, 4] = 1
    context: Annotated[int, Field(ge=0, le=3)] = 2
    frozen: Annotated[int, Field(ge=0, le=3)] = 0
    crop: Annotated[int, Field(ge=32, le=2048)] = 256
    batch_size: Annotated[int, Field(ge=2, le=1024)] = 4
    flaw_share: Share = 0.6
    augmentation: Augmentation = Augmentation()

    optimizer: Literal["muon", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat | Literal["find"] = 6e-3
    encoder_rate: NonNegativeFloat = 0.33
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    nesterov: bool = False
    weight_decay: NonNegativeFloat = 0.01
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    dice_weight: NonNegativeFloat = 1
    schedule: Literal["cosine", "step", "time", "exponential", "constant"] = "cosine"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    final_rate: Probability = 0.01
    steps: PositiveInt | None = None
    patience: PositiveInt | None = None

    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    folds: Annotated[int, Field(ge=1, le=20)] = 1
    ensemble: bool = False
    threshold: Probability | None = None
    min_area: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


ARCHITECTURE = ("method", "scale", "context", "frozen")
"""The settings that shape the network, and so must stay as they are in fine-tuning."""

PRESETS: dict[str, Settings] = {
    "glass-paper": {
        "crop": 192,
        "batch_size": 8,
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "encoder_rate": 1,
        "weight_decay": 0,
        "schedule": "constant",
        "warmup": 0,
        "dice_weight": 0,
        "patience": 5,
        "threshold": 0.2,
        "augmentation": dict.fromkeys(Augmentation.model_fields.keys() - {"zoom", "shear", "elastic"}, 0),
    }
}


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, key by key, also inside tables."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both_tables else value
    return result


def user_settings(preset: str | None, config: str | Path | Mapping[str, Any] | None, options: Settings) -> Settings:
    """What the user chose, checked: options win over the config, and that over the preset."""
    if preset is not None and preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    given = {key: value for key, value in options.items() if value is not None}
    _check(given, "The options")
    if isinstance(config, str | Path):
        source, config = str(config), _read_config(Path(config))
    else:
        source = "The config"
    _check(config or {}, source)
    settings = merged(PRESETS[preset] if preset else {}, config or {}, given)
    plan = Plan.model_validate(settings)
    if plan.ensemble and plan.folds == 1:
        raise UsageError("An ensemble is made of cross-validation folds. Add `--folds 4`, or drop `--ensemble`.")
    if plan.nesterov and (plan.optimizer != "sgd" or plan.momentum == 0):
        raise UsageError(f'{source}: nesterov needs optimizer = "sgd" and a momentum above 0.')
    return plan.model_dump(exclude_unset=True)


def _read_config(path: Path) -> Settings:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as TOML in UTF-8: {error}. Write lines like `crop = 192`.") from error


def _check(settings: Mapping[str, Any], source: str) -> None:
    try:
        Plan.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        inside = first["loc"][0] == "augmentation" and len(first["loc"]) > 1
        key = str(first["loc"][inside])
        problem = f"is {first['input']!r}: {first['msg'].lower()}"
        if first["type"] == "extra_forbidden":
            known = list((Augmentation if inside else Plan).model_fields)
            problem = f"is not a setting. Did you mean {' or '.join(difflib.get_close_matches(key, known, 2, 0))}?"
        raise UsageError(f"{source}: {'augmentation.' * inside}{key} {problem}") from error


def as_toml(settings: Mapping[str, Any], indent: str = "") -> str:
    """A plan as lines that can be pasted into a config file."""
    tables = {key: value for key, value in settings.items() if isinstance(value, Mapping)}
    lines = [
        f"{key} = {json.dumps(value)}" for key, value in settings.items() if value is not None and key not in tables
    ]
    lines += [f"{table}.{line}" for table, inner in tables.items() for line in as_toml(inner).splitlines()]
    return "\n".join(indent + line for line in lines)
