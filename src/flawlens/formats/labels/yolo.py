"""YOLO: a text file per image, with a class number and a box or polygon on each line, in fractions of the image."""

import re
from pathlib import Path

from flawlens.errors import UsageError
from flawlens.formats.labels.annotation import Annotation, LabelFile, Shape, box, explained, shape
from flawlens.formats.labels.documents import Lines, read_lines

MAX_CLASS_NUMBER = 253


def read(path: Path, lines: Lines) -> LabelFile | None:
    lines = [(number, line) for number, line in lines if not line.startswith("#")]
    if lines and not re.match(r"\d+(\.\d+(e\+00)?)?(\s+[-\d.][\d.,eE+-]*){2}", lines[0][1]):
        return None
    shapes = []
    for number, line in lines:
        with explained(f"{path}, line {number},", "YOLO"):
            shapes.append(_shape(*map(float, line.partition("#")[0].replace(",", ".").split())))
    return LabelFile([Annotation(None, shapes, relative=True)])


def read_names(path: Path) -> tuple[str, ...]:
    """The class names of a data.yaml."""
    import yaml

    text = "\n".join(line for _, line in read_lines(path, strip=False))
    try:
        # The base loader leaves every value as text, so that a class may be called "no" or "010".
        names = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML ({' '.join(str(error).split())[:200]}). Correct it.") from error
    with explained(path, "YOLO"):
        names = names.get("names", [])
        if isinstance(names, dict):
            names = [names[str(number)] for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("names must be a list of class names")
        return tuple(names)


def _shape(class_number: float, *values: float) -> Shape:
    if not class_number.is_integer() or not 0 <= class_number <= MAX_CLASS_NUMBER:
        raise ValueError(f"the class must be a whole number from 0 to {MAX_CLASS_NUMBER}, not {class_number:g}")
    if len(values) < 4:
        raise ValueError("a line needs a class and at least four numbers")
    if max(map(abs, values)) > 2:
        raise ValueError("the numbers must be fractions of the image size, not pixels")
    label = f"class {class_number:.0f}"
    if len(values) in (4, 5):  # A fifth number is a detector's confidence.
        x, y, width, height = values[:4]
        return box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return shape(label, "polygon", values[: len(values) // 2 * 2])
