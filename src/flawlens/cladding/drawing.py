"""The numbered drawing, as SVG and DXF. Both are in millimetres."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.cladding.layout import Layout
from flawlens.cladding.places import Place

LETTER_WIDTH = 0.75
"""Over its height, and with room to spare."""
FLIP_MARK = "F"


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float
    height: float
    upright: bool


def labels_of(layout: Layout) -> list[list[Label]]:
    """For each piece of each place. All are of one height, but where a cut board has no room for that."""
    texts = [f"{number}{FLIP_MARK * flipped}" for number, (_, _, flipped) in enumerate(layout.fitted, 1)]
    wall = layout.wall
    across, along = sorted(wall.boards.size)
    usual = min(across / 2, along / (2 + max(map(len, texts))), max(wall.width, wall.height) / 40)
    return [
        [_label(text, piece, usual) for piece in place.pieces] for text, place in zip(texts, layout.places, strict=True)
    ]


def _label(text: str, piece: np.ndarray, usual: float) -> Label:
    sizes, needed = piece[:, 2:] - piece[:, :2], np.array([LETTER_WIDTH * len(text), 1.1])
    heights = np.minimum(usual, [(sizes / needed).min(1), (sizes / needed[::-1]).min(1)])
    turned, face = np.unravel_index(heights.argmax(), heights.shape)
    x, y = piece[face].reshape(2, 2).mean(0).tolist()
    return Label(text, x, y, float(heights.max()), not turned)


def svg_context(layout: Layout) -> dict[str, Any]:
    """For drawing.svg, whose y runs down from the top of the wall."""

    def path(place: Place) -> str:
        loops = (" ".join(f"{x:.1f},{layout.wall.height - y:.1f}" for x, y in loop.tolist()) for loop in place.outlines)
        return "".join(f"M{loop}Z" for loop in loops)

    shapes = [
        {"path": path(place), "name": board.name, "cut": place.cut, "labels": labels}
        for (place, board, _), labels in zip(layout.fitted, labels_of(layout), strict=True)
    ]
    return {"wall": layout.wall, "shapes": shapes, "flip_mark": FLIP_MARK}


def write_dxf(path: Path, layout: Layout) -> None:
    import ezdxf  # Half a second, which a run without an output folder need not pay.
    from ezdxf import zoom
    from ezdxf.enums import InsertUnits, TextEntityAlignment

    document, wall = ezdxf.new(units=InsertUnits.Millimeters), layout.wall  # type: ignore[attr-defined]
    for name, colour in {"WALL": 7, "OPENINGS": 5, "BOARDS": 7, "CUT_BOARDS": 30, "NUMBERS": 7}.items():
        document.layers.add(name, color=colour)
    space = document.modelspace()
    for layer, boxes in (("WALL", [wall.box]), ("OPENINGS", wall.holes)):
        for left, bottom, right, top in boxes:
            corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
            space.add_lwpolyline(corners, close=True, dxfattribs={"layer": layer})
    for place, labels in zip(layout.places, labels_of(layout), strict=True):
        layer = "BOARDS" if place.cut == "none" else "CUT_BOARDS"
        for outline in place.outlines:
            space.add_lwpolyline(outline.tolist(), close=True, dxfattribs={"layer": layer})
        for label in labels:
            # In CAD, a text's height is that of its capitals.
            style = {"layer": "NUMBERS", "height": 0.7 * label.height, "rotation": 0 if label.upright else 90}
            text = space.add_text(label.text, dxfattribs=style)
            text.set_placement((label.x, label.y), align=TextEntityAlignment.MIDDLE_CENTER)
    zoom.window(space, (0, 0), (wall.width, wall.height))
    document.saveas(path)
