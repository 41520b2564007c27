"""The folder, its settings and its pictures."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Depends, Response

from flawlens.datasets.studio_files import LabelKind
from flawlens.report.pictures import css_colour, scaled, shrink
from flawlens.server.studio.images import Place, Plane
from flawlens.server.studio.session import At, Session, Studio
from flawlens.server.studio.tiles import BACKGROUND_COLOUR, Tile, image_tile, png, windowed
from flawlens.units import format_spacing, parse_spacing

THUMBNAIL_SIDE = 96

router = APIRouter()


@router.get("/api/folder")
def folder(studio: Studio) -> dict[str, Any]:
    labels = studio.folder.labels
    colours = ["#{:02x}{:02x}{:02x}".format(*BACKGROUND_COLOUR), *map(css_colour, range(1, len(labels.classes)))]
    return {
        "path": str(studio.images.root),
        "name": studio.images.root.name,
        "kind": studio.folder.kind,
        "classes": [{"name": name, "colour": colour} for name, colour in zip(labels.classes, colours, strict=True)],
        "images": [listed(studio, name) for name in studio.images.names],
    }


def listed(studio: Session, name: str) -> dict[str, Any]:
    image_class = studio.folder.labels.marks(name).image_class if studio.folder.kind == "classes" else None
    state, guessed = studio.store.state(name), studio.store.is_guessed(Place(name))
    return {"name": name, "state": state, "guessed": guessed, "image_class": image_class}


@router.post("/api/kind")
def use_kind(studio: Studio, kind: Annotated[LabelKind, Body(embed=True)]) -> None:
    studio.folder.use_kind(kind)


@router.post("/api/classes")
def name_class(
    studio: Studio, name: Annotated[str, Body(max_length=100)], old: Annotated[str | None, Body()] = None
) -> None:
    if old is None:
        studio.folder.add_class(name)
    else:
        studio.folder.rename_class(old, name)


@router.post("/api/scale")
def set_scale(
    studio: Studio, length: Annotated[str | None, Body()] = None, pixels: Annotated[float, Body(ge=1)] = 1
) -> None:
    """So many `pixels` are `length` long. Without one, each file's own pixel size holds again."""
    studio.folder.set_spacing(None if length is None else parse_spacing(length, 1)[0] / pixels)


@router.get("/api/image")
def describe(studio: Studio, image: str) -> dict[str, Any]:
    scan, drawn = studio.images.scan(image), studio.folder.labels.project.spacing_mm
    depth = scan.grid[0] if len(scan.grid) == 3 else None
    if depth:  # One window must suit all slices.
        plane = Plane(np.concatenate([scan.pixels[depth * quarter // 4] for quarter in (1, 2, 3)]))
    else:
        plane = studio.images.plane(Place(image))
    spacing = (drawn,) if drawn else scan.spacing
    return {
        "name": image,
        "grid": scan.grid[-2:],
        "depth": depth,
        "dtype": scan.dtype.name,
        "extent": plane.extent,
        "window": plane.window,
        "scale": spacing and {"mm": spacing[-1], "text": format_spacing(spacing), "drawn": bool(drawn)},
    }


@router.get("/tiles/image")
def picture(studio: Studio, place: At, tile: Annotated[Tile, Depends()], low: float, high: float) -> Response:
    return image_tile(studio.images.plane(place), tile, low, high)


@router.get("/thumbnail")
def thumbnail(studio: Studio, image: str) -> Response:
    scan = studio.images.read(image)
    plane = Plane(scan.pixels[scan.grid[0] // 2 if len(scan.grid) == 3 else ...])
    picture = windowed(plane.sample, *plane.window)
    response = png(shrink(picture, scaled(picture.shape, THUMBNAIL_SIDE / max(picture.shape[:2]))))
    response.headers["cache-control"] = "private, max-age=600"
    return response
