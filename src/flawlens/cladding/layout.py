"""Boards in their places, and the list by which they are fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlens.cladding.assignment import Assignment, assign, wanted_densities
from flawlens.cladding.pattern import wished_at
from flawlens.cladding.places import Place, clad_area, zones_of
from flawlens.cladding.wall import Wall


@dataclass(frozen=True, eq=False)
class Board:
    """`face` and `density` are as the board hangs without a flip; its photo was then `turned` a quarter to the left.

    `density` is the share of each zone that knots cover. `size` is the measured length and width, in mm or pixels.
    """

    name: str
    face: np.ndarray
    density: np.ndarray
    turned: bool
    size: tuple[float, float]
    in_mm: bool


@dataclass(frozen=True, eq=False)
class Layout:
    wall: Wall
    pattern: np.ndarray
    places: list[Place]
    stock: list[Board]
    assignment: Assignment

    @classmethod
    def solve(cls, wall: Wall, pattern: np.ndarray, places: list[Place], stock: list[Board]) -> "Layout":
        zones, densities = zones_of(wall, places), np.array([board.density.ravel() for board in stock])
        wanted = wanted_densities(wished_at(pattern, wall, zones), densities)
        return cls(wall, pattern, places, stock, assign(wanted, clad_area(wall, zones).clip(0), densities))

    @property
    def fitted(self) -> list[tuple[Place, Board, bool]]:
        """Each place with its board, and whether that is flipped."""
        boards = (self.stock[index] for index in self.assignment.boards)
        return list(zip(self.places, boards, self.assignment.flipped.tolist(), strict=True))

    @property
    def spare(self) -> list[str]:
        return [self.stock[index].name for index in np.setdiff1d(range(len(self.stock)), self.assignment.boards)]

    @property
    def correlation(self) -> float | None:
        """Of the wanted and the shown density, place by place and weighted by area."""
        wanted, shown = self.assignment.wanted, self.assignment.shown
        if np.allclose(wanted, wanted[0]) or np.allclose(shown, shown[0]):
            return None
        areas = clad_area(self.wall, np.array([place.frame for place in self.places]))
        moments = np.cov(wanted, shown, aweights=areas)
        return float(moments[0, 1] / np.sqrt(moments.diagonal().prod()))

    def fitting_list(self) -> list[dict[str, Any]]:
        rows = []
        for index, (place, board, flipped) in enumerate(self.fitted):
            left, bottom, right, top = place.bounds
            lengths = {"x": left, "y": bottom, "width": right - left, "height": top - bottom}
            offcuts = (f"off_{side}" for side in ("left", "bottom", "right", "top"))
            lengths |= zip(offcuts, np.abs(place.frame - place.bounds), strict=True)
            rows.append(
                {"place": index + 1, "course": place.course, "image": board.name, "flipped": "yes" if flipped else "no"}
                | {"photo_top": ("up", "left", "down", "right")[board.turned + 2 * flipped], "cut": place.cut}
                | {f"{key}_mm": round(float(length), 1) for key, length in lengths.items()}
                | {"cut_outs_mm": "; ".join(_cut_out(box - np.tile(place.bounds[:2], 2)) for box in place.cut_outs)}
                | {"knots_wanted_percent": round(100 * float(self.assignment.wanted[index]), 2)}
                | {"knots_percent": round(100 * float(self.assignment.shown[index]), 2)}
            )
        return rows


def _cut_out(box: np.ndarray) -> str:
    x, y, width, height = np.round([*box[:2], *(box[2:] - box[:2])], 1)
    return f"{width:g} x {height:g} at {x:g}, {y:g}"
