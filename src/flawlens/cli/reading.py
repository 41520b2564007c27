"""Options that every verb which reads images shares. They match the keywords of `flawlens.read`."""

from typing import Annotated

import typer

SpacingOption = Annotated[
    str | None,
    typer.Option(
        "--spacing",
        metavar="SIZE",
        help="Pixel size with its unit, such as 8.696um, or per axis (z, y, x), such as 0.5x0.1x0.1mm. "
        "Overrides the size in the file.",
    ),
]
StackOption = Annotated[bool, typer.Option("--stack", help="Read a folder of numbered slices as one volume.")]
MagnificationOption = Annotated[
    float | None,
    typer.Option(
        "--magnification",
        metavar="FACTOR",
        help="Geometric magnification of a radiograph. The detector pitch, from the file or --spacing, "
        "is divided by it.",
    ),
]
RawShapeOption = Annotated[
    str | None,
    typer.Option("--raw-shape", metavar="ZxYxX", help="Slices, height and width of a raw file, such as 200x1024x1024."),
]
RawDtypeOption = Annotated[
    str | None,
    typer.Option(
        "--raw-dtype",
        metavar="TYPE",
        help="Pixel type of a raw file, such as uint16, float32 or uint16be (big-endian).",
    ),
]
