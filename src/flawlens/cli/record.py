from pathlib import Path
from typing import Annotated

import typer


def command(
    source: Annotated[
        Path, typer.Argument(metavar="RECORD", help="A record.sqlite, or the results folder that holds one.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new CSV file.")],
) -> None:
    """Export the record of `serve` or `inspect --watch` as a table, with a row per image."""
    from flawlens.api.record import record

    record(source, output)
    typer.echo(f"Table: {output}")
