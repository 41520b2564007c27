from pathlib import Path
from typing import Annotated

import typer

import flawlens
from flawlens.cli.inspect import ModelArgument
from flawlens.cli.labelling import LabelsOption, ListOption
from flawlens.cli.reading import SpacingOption
from flawlens.cli.verdicts import RulesOption


def command(
    model: ModelArgument,
    data: Annotated[Path, typer.Option("--data", metavar="DATA", help="Images to calibrate, fine-tune and check on.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL2", help="The model folder to create.")],
    int8: Annotated[bool, typer.Option("--int8", help="Compute in 8-bit integers: faster and smaller.")] = False,
    prune: Annotated[
        float | None, typer.Option(metavar="F", help="Remove this share of each layer's channels, then fine-tune.")
    ] = None,
    binary: Annotated[
        bool, typer.Option("--binary", help="Keep one bit per weight, then fine-tune: smaller, but no faster.")
    ] = False,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="The length of the fine-tuning. [default: 600]")
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Check on these images, and learn from all of --data.")
    ] = None,
    listing: ListOption = None,
    labels: LabelsOption = None,
    spacing: SpacingOption = None,
    rules: RulesOption = None,
    tolerance: Annotated[float, typer.Option(metavar="F", help="How much of its score the export may lose.")] = 0.01,
    verdict_tolerance: Annotated[
        float, typer.Option(metavar="F", help="The share of images whose verdict may change.")
    ] = 0.01,
) -> None:
    """Make a model smaller and faster, and check it against the original."""
    from flawlens.evaluation.proof import Proof, RefusedError

    try:
        exported = flawlens.export(
            model,
            data,
            output,
            int8=int8,
            prune=prune,
            binary=binary,
            steps=steps,
            validation=validation,
            listing=listing,
            labels=labels,
            spacing=spacing,
            rules=rules,
            tolerance=tolerance,
            verdict_tolerance=verdict_tolerance,
        )
    except RefusedError as error:
        typer.echo(error.proof.describe())
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from error
    typer.echo(f"{Proof(**exported.card.export).describe()}\nModel: {exported.folder}")
