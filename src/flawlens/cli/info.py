import json
from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.reading import MagnificationOption, RawDtypeOption, RawShapeOption, SpacingOption, StackOption


def command(
    file: Annotated[Path, typer.Argument(help="An image, a volume, or the folder of a DICOM series or a stack.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for scripts.")] = False,
    spacing: SpacingOption = None,
    stack: StackOption = False,
    magnification: MagnificationOption = None,
    raw_shape: RawShapeOption = None,
    raw_dtype: RawDtypeOption = None,
) -> None:
    """Show the size, pixel type and pixel size of an image or volume."""
    from flawlens.api.info import describe, info

    facts = info(
        file, spacing=spacing, stack=stack, magnification=magnification, raw_shape=raw_shape, raw_dtype=raw_dtype
    )
    typer.echo(json.dumps(facts) if as_json else describe(facts))
