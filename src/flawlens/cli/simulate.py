from pathlib import Path
from typing import Annotated

import typer


def command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="What to simulate, such as glass-edge.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for images/ and masks/.")],
    count: Annotated[int, typer.Option(metavar="N", help="Number of images.")] = 8,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same images.")] = 0,
    shape: Annotated[
        tuple[int, int] | None, typer.Option(metavar="ROWS COLUMNS", help="Image size, if not the usual one.")
    ] = None,
) -> None:
    """Make labelled images without a specimen."""
    from flawlens.api.simulate import simulate

    typer.echo(simulate(kind, output, count=count, seed=seed, shape=shape))
