"""GDXray: a ground_truth.txt per series, with rows of image number, x1, x2, y1, y2."""

from collections import defaultdict
from pathlib import Path

from flawlens.formats.labels.annotation import Annotation, LabelFile, box, explained
from flawlens.formats.labels.documents import Lines


def read(path: Path, lines: Lines) -> LabelFile | None:
    """A frame without a row is not labelled: the data set does not certify it as sound."""
    if path.name.lower() != "ground_truth.txt":
        return None
    frames = defaultdict(list)
    for number, line in lines:
        with explained(f"{path}, line {number},", "GDXray"):
            values = [float(value) for value in line.replace(",", ".").split()]
            if len(values) != 5 or not values[0].is_integer():
                raise ValueError("a row needs an image number, x1, x2, y1 and y2")
            frame, x1, x2, y1, y2 = values
            frames[int(frame)].append(box("flaw", x1, y1, x2, y2))
    series = path.absolute().parent.name
    return LabelFile([Annotation(f"{series}_{frame:04d}", shapes) for frame, shapes in frames.items()])
