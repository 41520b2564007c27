"""Charts and pictures for the audit page. Their number is bounded, so the page stays small for any data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeVar

import cv2
import numpy as np
from markupsafe import Markup

from flawlens.datasets.audit import Audit
from flawlens.datasets.audit_groups import Family
from flawlens.datasets.audit_images import Examined, flaw_sides
from flawlens.datasets.duplicates import specimen_plane
from flawlens.report import charts
from flawlens.report.pictures import css_colour, overlay, thumbnail, viewable

Item = TypeVar("Item")

OVERLAYS, OVERLAY_SIDE, BOXES_PER_OVERLAY = 24, 520, 200
CLOSE_UP_CLASSES, CLOSE_UPS, CLOSE_UP_SIDE = 12, 8, 140
FAMILIES, MEMBERS, MEMBER_SIDE = 12, 4, 160
SUSPECTS, CLUSTER_MEMBERS, SHEET_SIDE = 24, 24, 220
_GREY = "#8895a3"
_BORDER = {"image border": ([0, 100, 100, 0, 0], [0, 0, 100, 100, 0])}


@dataclass(frozen=True)
class Picture:
    """`boxes` are (colour, top, left, height, width), in per cent of the picture."""

    uri: str
    name: str
    caption: str
    boxes: Sequence[tuple[Any, ...]] = ()
    aspect: float = 1


def figures(audit: Audit) -> dict[str, Any]:
    classes, content = audit.dataset.classes, audit.content
    colours = {name: css_colour(number) for number, name in enumerate(classes) if number}
    shown = sorted(set().union(*(image.classes for image in audit.images if len(image.flaws))))
    return {
        "colours": colours,
        "charts": _charts(audit, colours),
        "overlays": [_whole(image, classes) for image in _overlay_choice(audit)],
        "close_ups": {classes[number]: _close_ups(audit.images, number) for number in shown[:CLOSE_UP_CLASSES]},
        "copies": _family_pictures(audit.copies),
        "likely_groups": _family_pictures(audit.likely_groups),
        "suspects": [_small(each.image, f"{each.label}, or {each.suggested}?") for each in content.suspects[:SUSPECTS]],
        "clusters": [(len(own), [_small(each) for each in _spread(own, CLUSTER_MEMBERS)]) for own in content.clusters],
    }


def _small(image: Examined, caption: str = "") -> Picture:
    picture = thumbnail(np.asarray(image.sample.read()), longest=SHEET_SIDE)
    return Picture(picture, image.name, caption, aspect=image.grid[1] / image.grid[0])


def _charts(audit: Audit, colours: dict[str, str]) -> dict[str, Markup]:
    images, classes = audit.images, audit.dataset.classes
    if not colours or not images:
        return {}
    counts = np.bincount([number for image in images for number in image.classes], minlength=len(classes))
    balance = dict(zip(classes[1:], counts[1:].tolist(), strict=True))
    if sound := sum(image.is_sound for image in images):
        balance["(sound)"] = sound
    found = {"Class balance": charts.bar(balance, x_label="images", colours=colours | {"(sound)": _GREY})}
    flaws = np.concatenate([image.flaws for image in images])
    if not len(flaws):
        return found
    grids = np.repeat([image.grid[-2:] for image in images], [len(image.flaws) for image in images], axis=0)
    sides, centres = flaw_sides(flaws), 50 * (flaws[:, 1:3] + flaws[:, 3:5]) / grids
    rows = {classes[int(number)]: flaws[:, 0] == number for number in np.unique(flaws[:, 0])}

    def histogram(values: np.ndarray, x_label: str) -> Markup:
        named = {name: values[chosen] for name, chosen in rows.items()}
        return charts.histogram(named, x_label=x_label, y_label="flaws", log_x=True, colours=colours)

    return found | {
        "Flaw size": histogram(sides.max(axis=1), "longer side of the box, px"),
        "Aspect ratio": histogram(sides[:, 1] / sides[:, 0], "width / height"),
        "Position": charts.scatter(
            {name: (centres[chosen, 1], 100 - centres[chosen, 0]) for name, chosen in rows.items()},
            lines=_BORDER,
            x_label="% from the left",
            y_label="% from the bottom",
            colours=colours | dict.fromkeys(_BORDER, _GREY),
        ),
    }


def _overlay_choice(audit: Audit) -> list[Examined]:
    """Images that a problem names, then each class and the sound images in turn."""
    messages = " ".join(problem.message for topic in audit.problems.by_topic() for problem in topic[:2])
    labelled = [image for image in audit.images if image.is_labelled] or audit.images
    named = [image for image in labelled if len(image.flaws) and image.name in messages]
    by_class: dict[int, list[Examined]] = {}
    for image in labelled:
        for number in image.classes or {0}:
            by_class.setdefault(number, []).append(image)
    kinds = [by_class[number] for number in sorted(by_class, key=lambda number: (not number, number))]
    share = -(-OVERLAYS // max(len(kinds), 1))
    in_turn = [image for turn in zip_longest(*(_spread(kind, share) for kind in kinds)) for image in turn if image]
    return list(dict.fromkeys([*named[: OVERLAYS // 4], *in_turn, *_spread(labelled, OVERLAYS)]))[:OVERLAYS]


def _whole(image: Examined, classes: Sequence[str]) -> Picture:
    pixels, mask, valid = _planes(image)
    shows = ", ".join(classes[number] for number in sorted(image.classes)) or ("sound" if image.is_sound else "")
    height, width = mask.shape
    boxes = () if image.class_pixels else _outlines(image.flaws[:BOXES_PER_OVERLAY], (0, 0), mask.shape)
    # A strip gets the width of the page, and so needs more pixels.
    longest = round(OVERLAY_SIDE * np.clip(width / height / 2, 1, 2.5))
    return Picture(overlay(pixels, mask, valid=valid, longest=longest), image.name, shows, boxes, width / height)


def _close_ups(images: Sequence[Examined], class_number: int) -> list[Picture]:
    """Flaws of one class, from the smallest to the largest."""
    flaws = np.concatenate([image.flaws for image in images])
    owners = np.repeat(np.arange(len(images)), [len(image.flaws) for image in images])
    rows = np.flatnonzero(flaws[:, 0] == class_number)
    rows = rows[np.argsort(flaw_sides(flaws[rows]).max(axis=1), kind="stable")]
    return [_close_up(images[owners[row]], flaws[row : row + 1]) for row in _spread(rows.tolist(), CLOSE_UPS)]


def _close_up(image: Examined, flaw: np.ndarray) -> Picture:
    pixels, mask, _ = _planes(image, flaw)
    (sides,) = flaw_sides(flaw)
    size = np.minimum(max(round(1.5 * sides.max()), 40), mask.shape)
    start = np.clip(flaw[0, 1:3] + (sides - size) / 2, 0, mask.shape - size).astype(int)
    window = tuple(map(slice, start, start + size))
    pixels, mask = viewable(pixels[window]), mask[window]
    zoom = -(-CLOSE_UP_SIDE // int(size.max()))
    pixels, mask = (cv2.resize(a, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST) for a in (pixels, mask))
    boxes = _outlines(flaw, start, size)
    if image.class_pixels:  # Points out the flaw among its neighbours, without passing for a label.
        boxes = [("white", *boxes[0][1:])]
    caption = f"{sides[1]:.0f} × {sides[0]:.0f} px"
    return Picture(overlay(pixels, mask, longest=CLOSE_UP_SIDE), image.name, caption, boxes, size[1] / size[0])


def _planes(image: Examined, flaw: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Pixels, mask (blank where the labels are no mask) and labelled area.

    Of a volume, the slice that shows most of `flaw`, or of all flaws.
    """
    scan = image.sample.read()
    if not image.class_pixels:
        pixels = specimen_plane(scan) if image.grid[2:] else np.asarray(scan)
        return pixels, np.zeros(pixels.shape[:2], np.uint8), None
    mask, valid = image.sample.read_mask()
    if mask.ndim == 2:
        return np.asarray(scan), mask, valid
    marked = mask
    if flaw is not None:
        number, top, left, bottom, right = flaw[0].astype(int)
        marked = mask[:, top:bottom, left:right] == number
    z = int(np.count_nonzero(marked, axis=(1, 2)).argmax()) if marked.any() else len(mask) // 2
    return np.asarray(scan.pixels[z]), mask[z], None if valid is None else valid[z]


def _outlines(flaws: np.ndarray, start: Any, size: Any) -> list[tuple[Any, ...]]:
    places = np.column_stack([(flaws[:, 1:3] - start) / size, flaw_sides(flaws) / size]) * 100
    return [(css_colour(int(flaw[0])), *place) for flaw, place in zip(flaws, places.round(2).tolist(), strict=True)]


def _family_pictures(families: Sequence[Family]) -> list[tuple[Family, list[Picture]]]:
    """Those that cross a split come first, and show each of its sides."""
    shown = []
    for family in sorted(families, key=lambda family: (not family.splits[1:], family.is_grouped))[:FAMILIES]:
        sides = {image.split: image for image in reversed(family.images)}
        members = list(dict.fromkeys([*sides.values(), *_spread(family.images, MEMBERS)]))[:MEMBERS]
        pictures = [
            Picture(thumbnail(specimen_plane(image.sample.read()), longest=MEMBER_SIDE), image.name, "")
            for image in members
        ]
        shown.append((family, pictures))
    return shown


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    """Evenly spaced, with the first and the last."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]
