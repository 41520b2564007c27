"""CVAT 1.1 XML, for images and for video."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from flawlens.formats.labels.annotation import (
    Annotation,
    LabelFile,
    Shape,
    ShapeKind,
    box,
    checked_runs,
    class_name,
    ellipse,
    from_runs,
    shape,
    stated_grid,
    turned,
)

_POINT_LISTS: dict[str, ShapeKind] = {"polygon": "polygon", "polyline": "line", "points": "points"}


def read(path: Path, root: Element) -> LabelFile | None:
    """An image that is listed without shapes is sound. Video frames are looked for as frame_000000 and so on."""
    if root.tag != "annotations":
        return None
    annotations = []
    for image in root.findall("image"):
        name = "/".join(filter(None, [image.get("subset"), image.attrib["name"].strip()]))
        drawn = [(element.get("label"), element) for element in image if element.tag != "tag"]
        tags = tuple(tag.attrib["label"] for tag in image.findall("tag"))
        annotations.append(
            Annotation(name, _shapes(drawn), stated_grid(image.get("height"), image.get("width")), tags=tags)
        )

    frames = defaultdict(list)
    for track in root.findall("track"):
        for element in track:
            frames[int(element.attrib["frame"])].append((track.get("label"), element))
    grid = stated_grid(root.findtext(".//original_size/height"), root.findtext(".//original_size/width"))
    annotations += [Annotation(f"frame_{frame:06d}", _shapes(frames[frame]), grid) for frame in sorted(frames)]
    names = (class_name(name.text) for name in root.findall("meta//labels/label/name") if name.text)
    return LabelFile(annotations, tuple(dict.fromkeys(names)))


def _shapes(drawn: list[tuple[str | None, Element]]) -> list[Shape]:
    from_back_to_front = sorted(drawn, key=lambda pair: int(pair[1].get("z_order", 0)))
    return [_shape(label, element) for label, element in from_back_to_front if element.get("outside") != "1"]


def _shape(label: str | None, element: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    if element.tag in _POINT_LISTS:
        return shape(label, _POINT_LISTS[element.tag], element.attrib["points"].replace(";", ",").split(","))
    if element.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        runs = checked_runs(element.attrib["rle"].split(","), height, width)
        return shape(
            label, "bitmap", [left, top, left + width, top + height], partial(from_runs, runs, (height, width), "C")
        )
    if element.tag == "box":
        level = box(label, *numbers("xtl", "ytl", "xbr", "ybr"))
    elif element.tag == "ellipse":
        level = ellipse(label, numbers("cx", "cy"), numbers("rx", "ry"))
    else:
        raise ValueError(f"<{element.tag}> shapes cannot mark a flaw")
    return turned(level, float(element.get("rotation", 0)), level.points.mean(axis=0))
