from pathlib import Path
from typing import Annotated

import typer

import flawlens


def command(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="[default: a new folder flawlens-demo]")
    ] = None,
) -> None:
    """Simulate, train and inspect in two minutes, offline."""
    typer.echo(f"Report: {flawlens.demo(output).resolve()}")
