from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.labelling import LabelsOption
from flawlens.cli.planning import WeightsOption


def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder of images, with or without labels.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="A new folder for a page with overlays and plots."),
    ] = None,
    listings: Annotated[
        list[Path] | None,
        typer.Option(
            "--list",
            metavar="FILE",
            help="Check only the images named in this text file. Give it twice to check the two sides of a split.",
        ),
    ] = None,
    labels: LabelsOption = None,
    compare: Annotated[
        bool, typer.Option(help="With -o, rank the classes that look wrong and cluster the unlabelled images.")
    ] = True,
    weights: WeightsOption = None,
) -> None:
    """Find what is wrong with a data set before training on it."""
    from flawlens.api.check import check

    checked = check(data, output, listing=listings, labels=labels, compare=compare, weights=weights)
    typer.echo(checked.text)
    typer.echo(
        f"Report: {checked.page.resolve()}" if checked.page else "For overlays, plots and doubtful classes, add -o DIR."
    )
    raise typer.Exit(0 if checked.usable else 1)
