"""Looking through results, signing them off, and taking them as labels."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Depends, HTTPException, Query, Response

from flawlens.datasets.catalogue import fold
from flawlens.datasets.from_studio import number_table
from flawlens.datasets.source import SOUND_NAMES
from flawlens.datasets.studio_files import Marks
from flawlens.errors import UsageError
from flawlens.report.page import REPORT_FILE, write_page
from flawlens.report.pictures import css_colour
from flawlens.report.records import Record
from flawlens.server.studio.edits import Boxes, fill_unlabelled
from flawlens.server.studio.labelling_routes import Revision, label
from flawlens.server.studio.results import Results
from flawlens.server.studio.session import At, Studio
from flawlens.server.studio.tiles import Tile, marks_tile

MOST_FINDINGS = 2000

router = APIRouter()


def _shown(studio: Studio, results: str | None = None) -> Results:
    """`results` is the key of those that the page shows, so that nobody signs what they have not seen."""
    if (latest := studio.results()) is None:
        raise UsageError("There are no results yet. Inspect the images first.")
    if results not in (None, latest.key):
        raise HTTPException(409, "The images were inspected again in another tab. Look at the new results first.")
    return latest


Shown = Annotated[Results, Depends(_shown)]
Threshold = Annotated[float | None, Query(gt=0, lt=1)]


@router.get("/api/results")
def overview(studio: Studio) -> dict[str, Any] | None:
    if (results := studio.results()) is None:
        return None
    about, entries = results.about, results.entries()
    return {
        "key": results.key,
        "task": about["task"],
        "model": Path(about["model"]).as_posix(),
        "thresholds": about["settings"]["thresholds"],
        "colours": {name: css_colour(number) for number, name in enumerate(about["classes"])},
        "images": {name: {"verdict": each["verdict"], "review": each["review"]} for name, each in entries.items()},
    }


@router.get("/api/result")
def result(studio: Studio, shown: Shown, image: str) -> dict[str, Any]:
    """Findings that break a rule come first, and then the surest."""
    number, findings = shown.number(image), [row | {"index": at} for at, row in enumerate(shown.findings(image))]
    findings.sort(key=lambda row: (not row.get("breaks"), -row["score"]))
    sign_offs = [review for review in studio.ledger.reviews(number) if review["finding"] is None]
    listed = {"findings": findings[:MOST_FINDINGS], "finding_count": len(findings), "sign_offs": sign_offs}
    return studio.ledger.entry(number) | listed


@router.get("/api/result/share")
def marked_share(shown: Shown, place: At, threshold: Threshold = None) -> float:
    mask = shown.mask(place, threshold)
    return np.count_nonzero(mask) / mask.size


@router.get("/tiles/result")
def result_tile(shown: Shown, place: At, tile: Annotated[Tile, Depends()], threshold: Threshold = None) -> Response:
    return marks_tile(shown.mask(place, threshold), tile, fill=70)


@router.post("/api/review")
def review(
    studio: Studio,
    shown: Shown,
    image: str,
    reviewer: Annotated[str, Body(max_length=200)],
    verdict: Annotated[str, Body()],
    comment: Annotated[str, Body(max_length=5000)] = "",
    finding: Annotated[int | None, Body()] = None,
) -> None:
    studio.ledger.review(shown.number(image), reviewer=reviewer, verdict=verdict, comment=comment, finding=finding)


@router.post("/api/label/result")
def take_as_label(
    studio: Studio, shown: Shown, place: At, revision: Revision, whole: Annotated[bool, Body()]
) -> dict[str, Any]:
    """The findings that were judged, and with `whole` also the rest of the result. False calls become background."""
    store, entry, number_of = studio.store, studio.ledger.entry(shown.number(place.image)), studio.folder.number_of
    if entry["error"]:
        raise UsageError(f"There is no result to take as a label. {entry['error']}")
    if shown.about["task"] == "detect":
        kept = (row for row in shown.findings(place.image) if row["review"] != "no flaw")
        store.require(place, revision, "boxes")
        boxes = Boxes(tool="boxes", boxes=[(number_of(row["class"]), *_corners(row)) for row in kept])
        store.mark(place, revision, "boxes", Marks(boxes=boxes.marks(studio.images.grid(place)).boxes, guessed=True))
    elif shown.about["task"] == "segment":
        store.require(place, revision, "masks")
        numbers = number_table([0, *map(number_of, shown.about["classes"][1:])])
        judged, rest = numbers[shown.judged(place)], numbers[shown.mask(place)]

        def corrected(plane: np.ndarray) -> np.ndarray:
            return fill_unlabelled(judged, fill_unlabelled(plane, rest) if whole else plane)

        store.paint(place, revision, corrected, guesses=whole)
    else:
        store.require(place, revision, "classes")
        classes = studio.folder.labels.classes if shown.about["task"] == "anomaly" else shown.about["classes"]
        store.mark(place, revision, "classes", Marks(image_class=number_of(signed_class(entry, classes))))
    return label(studio, place)


def _corners(row: Record) -> tuple[float, float, float, float]:
    return row["x_min"], row["y_min"], row["x_max"], row["y_max"]


def signed_class(entry: Record, classes: Sequence[str]) -> str:
    """The model's class for an image, or else the only one of `classes` that agrees with the sign-off."""
    good, found = [name for name in classes if fold(name) in SOUND_NAMES], entry["class"]
    is_overruled = {entry["verdict"], entry["review"]} == {"accept", "reject"}
    if not good and not is_overruled:
        return found
    is_good = entry["review"] == "accept" if entry["review"] else fold(found) in SOUND_NAMES
    fitting = good if is_good or not good else [name for name in classes[1:] if name not in good]
    if found not in fitting and len(fitting) != 1:
        raise UsageError("The result and its sign-off leave the class of this image open. Choose it under Label.")
    return found if found in fitting else fitting[0]


@router.get("/download/report.html")
def report(studio: Studio, shown: Shown) -> Response:
    """The report of `inspect`, headed by the sign-offs."""
    entries = shown.entries().values()
    reviews = [(entry, review) for entry in entries for review in studio.ledger.reviews(entry["number"])]
    with tempfile.TemporaryDirectory() as folder:
        write_page(section := Path(folder, REPORT_FILE), "sign_offs.html", entries=entries, reviews=reviews)
        page = (shown.folder / REPORT_FILE).read_bytes().replace(b"<main>", b"<main>" + section.read_bytes(), 1)
    return _attachment(page, "text/html")


@router.get("/download/findings.csv")
def findings_table(shown: Shown) -> Response:
    return _attachment((shown.folder / "findings.csv").read_bytes(), "text/csv")


@router.get("/download/record.csv")
def record_table(studio: Studio) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        studio.ledger.write_csv(table := Path(folder, "record.csv"))
        return _attachment(table.read_bytes(), "text/csv")


def _attachment(content: bytes, kind: str) -> Response:
    return Response(content, media_type=kind, headers={"content-disposition": "attachment"})
