from pathlib import Path
from typing import Annotated

import typer


def command(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="Folder written by inspect.")],
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="CSV or XLSX with the columns image, strength and optionally group.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for the fit and report.")],
    column: Annotated[
        str | None, typer.Option(metavar="HEADING", help="The column of strengths, where its heading leaves doubt.")
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="The class to use, where several form bands.")
    ] = None,
) -> None:
    """Relate band widths to your own strength tests, and predict the rest."""
    from flawlens.api.strength import strength

    result = strength(results, table, output, column=column, class_name=class_name)
    typer.echo(result.summary["conclusion"])
    typer.echo(result.report)
