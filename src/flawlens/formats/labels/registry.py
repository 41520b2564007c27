"""The label formats. To add one, write a module with a `read` function and list it here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawlens.formats.labels import coco, cvat, gdxray, label_studio, labelme, table, voc, yolo
from flawlens.formats.labels.annotation import LabelFile, explained
from flawlens.formats.labels.documents import read_json, read_lines, read_xml


@dataclass(frozen=True)
class Format:
    """`read` takes the path and the parsed file, and gives None for a file of another format.

    A `per_image` file is named after its image. `numbered` labels, such as "class 0", count the lines of classes.txt.
    In a `layered` format, the order of the shapes says which lies on top.
    """

    title: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, Any], LabelFile | None]
    per_image: bool = False
    numbered: bool = False
    layered: bool = False


FORMATS = {
    "gdxray": Format("GDXray", (".txt",), gdxray.read),
    "yolo": Format("YOLO", (".txt",), yolo.read, per_image=True, numbered=True),
    "voc": Format("Pascal VOC", (".xml",), voc.read, per_image=True),
    "cvat": Format("CVAT", (".xml",), cvat.read, layered=True),
    "labelme": Format("LabelMe", (".json",), labelme.read, per_image=True, layered=True),
    "coco": Format("COCO", (".json",), coco.read),
    "label-studio": Format("Label Studio", (".json",), label_studio.read),
    "table": Format("Table", (".csv", ".tsv", ".xlsx"), table.read),
}
_PARSERS: dict[str, Callable[[Path], Any]] = {".txt": read_lines, ".xml": read_xml, ".json": read_json}


def read_label_file(path: Path) -> tuple[str, LabelFile] | None:
    """The name of the file's format and its content, or None when it holds no labels. Raises UsageError."""
    suffix = path.suffix.lower()
    document = _PARSERS[suffix](path) if suffix in _PARSERS else None
    for name, format_ in FORMATS.items():
        if suffix in format_.suffixes:
            with explained(path, format_.title):
                if content := format_.read(path, document):
                    return name, content
    return None
