"""What the user says about the labels, with --labels or in classes.txt."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from flawlens.datasets.catalogue import fold
from flawlens.datasets.legend import canonical
from flawlens.errors import UsageError
from flawlens.formats.labels.documents import read_lines
from flawlens.formats.labels.raster import LINE_WIDTH
from flawlens.formats.labels.registry import FORMATS
from flawlens.formats.labels.yolo import read_names

SOURCES = ("masks", *FORMATS, "folders")
READINGS = ("per-folder", "one-class", "boxes", "fill-boxes", "unlabelled-sound")
CLASS_FILES = ("classes.txt", "classes.names", "obj.names", "data.yaml", "data.yml", "dataset.yaml")


@dataclass(frozen=True)
class Choices:
    """`meanings` gives the class name, "background" or "ignore" for a mask value, a colour or a label's name.

    `names` are the class names of classes.txt in their order. `source` picks among several kinds of label.
    """

    meanings: dict[str, str] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    source: str | None = None
    readings: frozenset[str] = frozenset()
    line_width: int = LINE_WIDTH


def parse_choices(text: str | None, class_files: list[Path]) -> Choices:
    meanings, names = _read_class_files(class_files)
    source, readings = None, set()
    for item in filter(None, map(str.strip, re.split("[,;]", text or ""))):
        key, _, meaning = map(str.strip, item.partition("="))
        if key and meaning:
            meanings[fold(key)] = meaning
        elif fold(item) in SOURCES:
            source = fold(item)
        elif fold(item) in READINGS:
            readings.add(fold(item))
        else:
            raise UsageError(
                f"--labels does not know '{item}'. Give VALUE=CLASS (such as black=flaw or 255=ignore) "
                f"or one of: {', '.join((*READINGS, *SOURCES))}."
            )
    if {"per-folder", "one-class"} <= readings:
        raise UsageError("--labels holds both per-folder and one-class. Keep one of them.")
    width = meanings.pop("line-width", str(LINE_WIDTH))
    if not re.fullmatch("[0-9]{0,2}[13579]", width):
        raise UsageError(f"--labels line-width={width} cannot be drawn. Give an odd number of pixels, from 1 to 999.")
    meanings = {key: canonical(name) for key, name in meanings.items()}
    return Choices(meanings, tuple(map(canonical, names)), source, frozenset(readings), int(width))


def _read_class_files(paths: list[Path]) -> tuple[dict[str, str], tuple[str, ...]]:
    contents = [(path, _read_class_file(path)) for path in paths]
    contents = [(path, content) for path, content in contents if any(content)]
    for path, content in contents[1:]:
        if content != contents[0][1]:
            raise UsageError(f"{contents[0][0]} and {path} list different classes. Make them agree, or remove one.")
    return contents[0][1] if contents else ({}, ())


def _read_class_file(path: Path) -> tuple[dict[str, str], tuple[str, ...]]:
    if path.suffix.lower() in (".yaml", ".yml"):
        return {}, read_names(path)
    meanings, names = {}, []
    for _, line in read_lines(path):
        if line.startswith("#") and not re.match(r"#[0-9a-fA-F]{6}\s*=", line):
            continue
        if pair := re.fullmatch(r"([^=]+?)\s*=\s*(.+)", line) or re.fullmatch(r"(\d+)\s*[:,;\s]\s*(\D.*)", line):
            meanings[fold(pair[1])] = pair[2]
        else:
            names.append(line)
    return meanings, tuple(names)
