"""Options shared by the verbs that train."""

from pathlib import Path
from typing import Annotated

import typer

TaskOption = Annotated[
    str | None,
    typer.Option("--task", metavar="NAME", help="segment, detect or classify, inferred from the labels; or anomaly."),
]
MethodOption = Annotated[
    str | None,
    typer.Option(
        "--method",
        metavar="NAME",
        help="pyramid (default), slim (default for volumes), unet, uxception, retinanet, riesz, patch-linear, "
        "patch-mlp or patch-cnn; to classify, tuned or frozen.",
    ),
]
SeedOption = Annotated[int | None, typer.Option("--seed", metavar="N", help="Seed of all randomness. [default: 0]")]
FromOption = Annotated[str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")]
SimulateOption = Annotated[
    str | None,
    typer.Option("--simulate", metavar="KIND", help="Add simulated flaws to the images, which then need no labels."),
]
PresetOption = Annotated[
    str | None,
    typer.Option(
        "--preset", metavar="NAME", help="A published recipe: glass-paper, castings-paper-640 or castings-paper-1024."
    ),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A TOML file that overrides the plan.")
]
WeightsOption = Annotated[Path | None, typer.Option("--weights", metavar="DIR", help="A folder made by fetch-weights.")]
ScratchOption = Annotated[bool, typer.Option("--from-scratch", help="Use no pretrained weights.")]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="cpu, cuda or mps. [default: the fastest]")
]
