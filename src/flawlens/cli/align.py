from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.reading import RawDtypeOption, RawShapeOption, SpacingOption


def command(
    sections: Annotated[Path, typer.Argument(metavar="SECTIONS", help="A folder of numbered sections, or a volume.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="New folder for the volume and shifts.")
    ],
    spacing: SpacingOption = None,
    landmark: Annotated[
        str | None,
        typer.Option(metavar="Y0:Y1,X0:X1", help="A region that stands still. With it, steady drift is removed too."),
    ] = None,
    raw_shape: RawShapeOption = None,
    raw_dtype: RawDtypeOption = None,
) -> None:
    """Take the drift out of a stack of sections, and write it as one volume."""
    from flawlens.api.align import align
    from flawlens.report.pores import steady_motion

    result = align(sections, output, spacing=spacing, landmark=landmark, raw_shape=raw_shape, raw_dtype=raw_dtype)
    typer.echo(f"Sections were moved by up to {result.drift.corners.max()} px. {steady_motion(result.drift)}")
    typer.echo(f"Volume: {result.volume}")
