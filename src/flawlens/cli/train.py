from pathlib import Path
from typing import Annotated

import typer

import flawlens
from flawlens.cli import planning
from flawlens.cli.labelling import LabelsOption, ListOption
from flawlens.cli.reading import SpacingOption
from flawlens.training.launch import leads


def command(
    data: Annotated[
        Path, typer.Argument(help="Images with masks, polygons or boxes; a folder per class; or good parts.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder to create.")],
    task: planning.TaskOption = None,
    method: planning.MethodOption = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="Time for the whole command. [default: 5]")] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Train this many steps instead; repeats exactly.")
    ] = None,
    seed: planning.SeedOption = None,
    listing: ListOption = None,
    labels: LabelsOption = None,
    spacing: SpacingOption = None,
    from_model: planning.FromOption = None,
    simulate: planning.SimulateOption = None,
    good: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class of good parts, if it is not named good or ok.")
    ] = None,
    false_alarms: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of good parts that --task anomaly may reject. [default: 0.05]"),
    ] = None,
    preset: planning.PresetOption = None,
    config: planning.ConfigOption = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="Cross-validate, within the same time.")] = None,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Keep the folds and average them.")] = False,
    weights: planning.WeightsOption = None,
    from_scratch: planning.ScratchOption = False,
    device: planning.DeviceOption = None,
) -> None:
    """Learn to find flaws, or to sort parts, from example images."""
    model = flawlens.train(
        data,
        output,
        task=task,
        method=method,
        minutes=minutes,
        steps=steps,
        seed=seed,
        listing=listing,
        labels=labels,
        spacing=spacing,
        from_model=from_model,
        simulate=simulate,
        good=good,
        false_alarms=false_alarms,
        preset=preset,
        config=config,
        folds=folds,
        ensemble=ensemble,
        weights=weights,
        from_scratch=from_scratch,
        device=device,
    )
    if leads():
        typer.echo(f"Model: {model.folder}")
