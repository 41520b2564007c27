from pathlib import Path
from typing import Annotated

import typer

import flawlens


def command(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Copy them here, for `train --weights DIR`.")
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="pyramid (the default), uxception, retinanet, or tuned to classify. May be repeated."
        ),
    ] = None,
) -> None:
    """Download pretrained weights, to train offline later."""
    for path in flawlens.fetch_weights(output, methods=method or ["pyramid"]):
        typer.echo(path)
