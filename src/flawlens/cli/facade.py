from pathlib import Path
from typing import Annotated

import typer


def command(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="Folder written by inspect, one board a photo.")],
    wall: Annotated[Path, typer.Option(metavar="FILE", help="A TOML file: sizes, openings and the pattern.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for drawings and lists.")],
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="A class that counts as a knot. May be repeated. [default: all]"),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of the photos, if they moved after inspection.")
    ] = None,
    with_review: Annotated[bool, typer.Option("--with-review", help="Also use boards marked for review.")] = False,
) -> None:
    """Lay inspected boards out on a wall, so that their knots follow a pattern."""
    from flawlens.api.facade import facade
    from flawlens.datasets.problems import counted
    from flawlens.report.page import number

    result = facade(results, wall, output, classes=classes or (), images=images, with_review=with_review)
    typer.echo(
        f"{counted(len(result.fitting), 'board')} placed, {len(result.spare):,} spare. "
        f"Correlation with the pattern: {number(result.correlation, 2)}."
    )
    typer.echo(f"Report: {result.report}")
