"""The files of a facade."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from flawlens.cladding.drawing import svg_context, write_dxf
from flawlens.cladding.elevation import elevation, tones
from flawlens.cladding.layout import Layout
from flawlens.formats.tables import write_table
from flawlens.report.page import REPORT_FILE, write_page
from flawlens.report.pictures import thumbnail

SHOWN_SIDE = 2400


def write_facade(
    folder: Path, layout: Layout, scale: float, *, classes: Sequence[str], left_out: Mapping[str, str]
) -> None:
    """`scale` is the elevation's, in pixels to the millimetre."""
    rows, picture, drawing = layout.fitting_list(), elevation(layout, scale), svg_context(layout)
    unused = dict.fromkeys(layout.spare, "spare") | dict(left_out)
    write_table(folder / "fitting.csv", list(rows[0]), rows)
    write_table(folder / "unused.csv", ("image", "reason"), unused.items())
    Image.fromarray(picture).save(folder / "elevation.jpg", quality=90)
    write_page(folder / "drawing.svg", "drawing.svg", **drawing)
    write_dxf(folder / "drawing.dxf", layout)
    small = SHOWN_SIDE / 2 / max(layout.wall.width, layout.wall.height)
    densities = {"Wanted": layout.assignment.wanted, "As laid out": layout.assignment.shown}
    write_page(
        folder / REPORT_FILE,
        "facade.html",
        layout=layout,
        rows=rows,
        classes=classes,
        left_out=left_out,
        elevation=thumbnail(picture, longest=SHOWN_SIDE),
        tones={name: thumbnail(tones(layout, each, small), longest=SHOWN_SIDE) for name, each in densities.items()},
        **drawing,
    )
