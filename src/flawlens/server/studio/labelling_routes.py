"""Labels, and the preview that follows them."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Response

from flawlens.datasets.dataset import UNLABELLED
from flawlens.errors import UsageError
from flawlens.server.studio.edits import Boxes, Edit, Fill, PixelEdit, fill_unlabelled
from flawlens.server.studio.images import Place
from flawlens.server.studio.session import At, Session, Studio
from flawlens.server.studio.store import state_of
from flawlens.server.studio.tiles import Tile, coloured, marks_tile, png
from flawlens.server.studio.viewing_routes import listed
from flawlens.training.stroke_cells import CELL

Revision = Annotated[str, Body(embed=True)]

router = APIRouter()


@router.get("/api/label")
def label(studio: Studio, place: At) -> dict[str, Any]:
    store, kind = studio.store, studio.folder.kind
    described = {
        "kind": kind,
        "revision": store.revision(place),
        "listed": listed(studio, place.image),
        "guessed": store.is_guessed(place),
        "undo": store.can("undo", place),
        "redo": store.can("redo", place),
        "slices": list(studio.folder.files.slices(place.image)),
    }
    if kind == "masks":
        plane = store.plane(place)
        return described | {"state": state_of(plane), "share": float((plane[::4, ::4] != UNLABELLED).mean())}
    marks = store.marks(place)
    rows = marks.boxes and [(box.class_number, *box.start[::-1][:2], *box.stop[::-1][:2]) for box in marks.boxes]
    return described | {"state": state_of(marks), "boxes": rows, "image_class": marks.image_class}


@router.post("/api/label/edit")
def change(studio: Studio, place: At, revision: Revision, edit: Annotated[Edit, Body()]) -> dict[str, Any]:
    if isinstance(edit, PixelEdit):
        studio.store.paint(place, revision, edit.apply, confirms=isinstance(edit, Fill))
    else:
        kind = "boxes" if isinstance(edit, Boxes) else "classes"
        studio.store.mark(place, revision, kind, edit.marks(studio.images.grid(place)))
    return label(studio, place)


@router.post("/api/label/step")
def step(
    studio: Studio, place: At, revision: Revision, direction: Annotated[Literal["undo", "redo"], Body()]
) -> dict[str, Any]:
    studio.store.step(place, revision, direction)
    return label(studio, place)


@router.post("/api/label/preview")
def accept_preview(studio: Studio, place: At, revision: Revision) -> dict[str, Any]:
    proposed = studio.preview.whole(_head(studio), place)
    studio.store.paint(place, revision, lambda plane: fill_unlabelled(plane, proposed), guesses=True)
    return label(studio, place)


@router.get("/tiles/label")
def label_tile(studio: Studio, place: At, tile: Annotated[Tile, Depends()], dense: bool = False) -> Response:
    """A `dense` label is drawn faintly, or it would hide the image."""
    return marks_tile(studio.store.plane(place), tile, fill=90 if dense else 230, background=24 if dense else 210)


@router.get("/api/preview")
def preview(studio: Studio, place: At) -> dict[str, bool]:
    studio.preview.prepare(place)
    return {"ready": studio.preview.head() is not None}


@router.get("/tiles/preview")
def preview_tile(studio: Studio, place: At, tile: Annotated[Tile, Depends()]) -> Response:
    corner = tuple(side.start for side in tile.window(studio.images.grid(place), CELL))
    return png(coloured(studio.preview.predict(_head(studio), place, corner)[0], fill=85, outline=215))


@router.get("/api/suggestion")
def suggestion(studio: Studio, image: str, z: int | None = None) -> Place | None:
    if studio.folder.kind == "masks":
        return studio.preview.suggest(Place(image, z))
    names = studio.images.names
    after = names.index(image) + 1 if image in names else 0
    others = (name for name in names[after:] + names[:after] if name != image)
    return next((Place(name) for name in others if studio.store.state(name) == "none"), None)


def _head(studio: Session) -> Any:
    if (head := studio.preview.head()) is None:
        raise UsageError("There is no preview yet. Paint a stroke on a flaw and one on the background.")
    return head
