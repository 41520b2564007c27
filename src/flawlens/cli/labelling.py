"""Options shared by the verbs that open a labelled folder."""

from pathlib import Path
from typing import Annotated

import typer

LabelsOption = Annotated[
    str | None,
    typer.Option(
        "--labels",
        metavar="TEXT",
        help="How to read labels that could mean two things, as a list with commas: black=flaw, 255=ignore, "
        "red=crack, transparent=background, per-folder, one-class, or a label format such as coco.",
    ),
]
ListOption = Annotated[
    Path | None,
    typer.Option("--list", metavar="FILE", help="Use only the images or sub-folders of DATA named in this text file."),
]
