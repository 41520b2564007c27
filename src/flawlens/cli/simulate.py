from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.reading import RawDtypeOption, RawShapeOption, SpacingOption, StackOption


def command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="One of cracks, fibsem, radiograph and glass-edge.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for images/ and masks/.")],
    count: Annotated[int, typer.Option(metavar="N", help="Number of images.")] = 8,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same images.")] = 0,
    shape: Annotated[
        str | None, typer.Option(metavar="[Zx]YxX", help="Size, if not the usual one, such as 512x512 or 400x400x400.")
    ] = None,
    background: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="INPUT", help="A sound scan, or a folder of them, to put the flaws into. May be repeated."
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="TOML file of settings, such as the width of cracks.")
    ] = None,
    spacing: SpacingOption = None,
    stack: StackOption = False,
    raw_shape: RawShapeOption = None,
    raw_dtype: RawDtypeOption = None,
) -> None:
    """Make labelled images, from nothing or from your sound scans."""
    from flawlens.api.simulate import simulate

    typer.echo(
        simulate(
            kind,
            output,
            count=count,
            seed=seed,
            shape=shape,
            background=background or None,
            config=config,
            spacing=spacing,
            stack=stack,
            raw_shape=raw_shape,
            raw_dtype=raw_dtype,
        )
    )
