from pathlib import Path
from typing import Annotated

import typer

import flawlens
from flawlens.cli.labelling import LabelsOption, ListOption
from flawlens.cli.reading import SpacingOption


def command(
    data: Annotated[Path, typer.Argument(help="A folder of images with their masks, polygons or boxes.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder to create.")],
    task: Annotated[str | None, typer.Option(metavar="segment|detect", help="Inferred from the labels.")] = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="pyramid (the default), unet, uxception or retinanet.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="Time for the whole command. [default: 5]")] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Train this many steps instead; repeats exactly.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seed of all randomness. [default: 0]")] = None,
    listing: ListOption = None,
    labels: LabelsOption = None,
    spacing: SpacingOption = None,
    from_model: Annotated[Path | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")] = None,
    simulate: Annotated[
        str | None, typer.Option(metavar="KIND", help="Add simulated flaws to the images, which then need no labels.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A published recipe: glass-paper, castings-paper-640 or castings-paper-1024."
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file that overrides the plan.")] = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="Cross-validate, within the same time.")] = None,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Keep the folds and average them.")] = False,
    weights: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder made by fetch-weights.")] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Use no pretrained weights.")] = False,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="cpu, cuda or mps. [default: the fastest]")] = None,
) -> None:
    """Learn to find flaws from labelled images."""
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
        preset=preset,
        config=config,
        folds=folds,
        ensemble=ensemble,
        weights=weights,
        from_scratch=from_scratch,
        device=device,
    )
    typer.echo(f"Model: {model.folder}")
