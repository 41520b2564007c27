from pathlib import Path
from typing import Annotated

import typer


def command(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULTS...", help="Folders written by inspect, in the order of the test.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for the tables and report.")
    ],
    loads: Annotated[str | None, typer.Option(metavar="0,2.5,5", help="The load at each scan.")] = None,
    load_unit: Annotated[str | None, typer.Option(metavar="UNIT", help="The unit of the loads, such as kN.")] = None,
    align: Annotated[bool, typer.Option(help="Allow for a shift of the specimen between scans.")] = True,
) -> None:
    """Follow cracks through the CT scans of a load test."""
    from flawlens.api.growth import growth

    typer.echo(growth(results, output, loads=loads, load_unit=load_unit, align=align).report)
