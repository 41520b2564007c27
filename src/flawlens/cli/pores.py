from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.inspect import MemoryOption
from flawlens.cli.reading import RawDtypeOption, RawShapeOption, SpacingOption, StackOption


def command(
    masks: Annotated[list[str], typer.Argument(metavar="MASK...", help="Volumes or sections, or folders of them.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for the tables and report.")
    ],
    pore: Annotated[
        float | None, typer.Option(metavar="VALUE", help="The value of the pores; all else is solid. Default: 0.")
    ] = None,
    spacing: SpacingOption = None,
    stack: StackOption = False,
    crop: Annotated[str | None, typer.Option(metavar="Z0:Z1,Y0:Y1,X0:X1", help="Measure only this box.")] = None,
    raw_shape: RawShapeOption = None,
    raw_dtype: RawDtypeOption = None,
    memory: MemoryOption = None,
) -> None:
    """Measure porosity, surface, pore sizes, connectivity and tortuosity of masks."""
    from flawlens.api.pores import pores
    from flawlens.datasets.problems import counted

    results = pores(
        masks,
        output,
        pore=pore,
        spacing=spacing,
        stack=stack,
        crop=crop,
        raw_shape=raw_shape,
        raw_dtype=raw_dtype,
        memory=memory,
    )
    ends = dict.fromkeys(f"{end(row['porosity_percent'] for row in results.rows):.2f}" for end in (min, max))
    typer.echo(
        f"{counted(len(results.rows), 'mask')}, porosity {' to '.join(ends)} %, with {pore or 0:g} as the pores."
    )
    typer.echo(f"Report: {results.report}")
