"""How a user overrides the plan: by a preset, a config file and options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flawlens.errors import UsageError
from flawlens.settings import check, read_toml
from flawlens.training.plan import Augmentation, Plan, Settings, merged

CASTINGS_PAPER: Settings = {
    "task": "detect",
    "method": "retinanet",
    "anchors": {"size": 16, "ratios": (0.5, 0.75, 1, 1.25, 1.5), "scales": 5},
    "crop": 640,
    "batch_size": 2,
    "optimizer": "adam",
    "balance": False,
    "transplant": 0,
    "validation_share": 0.25,
    "final_share": 0,
    "augmentation": dict.fromkeys(Augmentation.model_fields.keys() - {"flip_x"}, 0),
}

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
    },
    "castings-paper-640": CASTINGS_PAPER | {"input_size": 640},
    "castings-paper-1024": CASTINGS_PAPER | {"input_size": 1024},
}


def user_settings(preset: str | None, config: str | Path | Mapping[str, Any] | None, options: Settings) -> Settings:
    """What the user chose, checked: options win over the config, and that over the preset."""
    if preset is not None and preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    given = {key: value for key, value in options.items() if value is not None}
    check(Plan, given, "The options")
    if isinstance(config, str | Path):
        source, config = str(config), read_toml(Path(config))
    else:
        source = "The config"
    check(Plan, config or {}, source)
    settings = merged(PRESETS[preset] if preset else {}, config or {}, given)
    plan = Plan.model_validate(settings)
    if plan.ensemble and plan.folds == 1:
        raise UsageError("An ensemble is made of cross-validation folds. Add `--folds 4`, or drop `--ensemble`.")
    if plan.nesterov and (plan.optimizer != "sgd" or plan.momentum == 0):
        raise UsageError(f'{source}: nesterov needs optimizer = "sgd" and a momentum above 0.')
    return plan.model_dump(exclude_unset=True)
