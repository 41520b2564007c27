from pathlib import Path
from typing import Annotated

import typer


def command(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Copy them here, for `train --weights DIR`.")
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Such as uxception or retinanet; may be repeated. [default: those of every task]"
        ),
    ] = None,
) -> None:
    """Download pretrained weights, to train offline later."""
    from flawlens.api.fetch_weights import DEFAULTS, fetch_weights

    for path in fetch_weights(output, methods=method or DEFAULTS):
        typer.echo(path)
