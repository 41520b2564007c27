"""Pascal VOC: an XML file per image, with boxes that count pixels from 1 and include both ends."""

from pathlib import Path
from xml.etree.ElementTree import Element

from flawlens.formats.labels.annotation import Annotation, LabelFile, Shape, box, stated_grid


def read(path: Path, root: Element) -> LabelFile | None:
    if root.tag != "annotation":
        return None
    grid = stated_grid(root.findtext("size/height"), root.findtext("size/width"))
    shapes = [_box(element) for element in root.findall("object")]
    return LabelFile([Annotation((root.findtext("filename") or "").strip() or None, shapes, grid)])


def _box(element: Element) -> Shape:
    sides = {side.tag: side.text or "" for side in element.findall("bndbox/*")}
    x1, y1, x2, y2 = (float(sides[side].replace(",", ".")) for side in ("xmin", "ymin", "xmax", "ymax"))
    # Many tools write 0 for a box that starts at the border.
    return box(element.findtext("name"), x1 and x1 - 1, y1 and y1 - 1, x2, y2)
