"""A CSV or XLSX table of image and class."""

from pathlib import Path

from flawlens.formats.labels.annotation import Annotation, LabelFile
from flawlens.formats.tables import read_table

IMAGE_COLUMN = ("image", "file", "file name", "image name", "image path", "file path", "path", "image id")
CLASS_COLUMN = ("class", "label", "class name", "category", "defect")


def read(path: Path, document: None) -> LabelFile | None:
    """A row with an empty class leaves its image not labelled."""
    rows = read_table(path, [IMAGE_COLUMN, CLASS_COLUMN])
    if rows and {"x_min", "xmin", "verdict"} & rows[0].keys():
        return None  # Findings or boxes: their class is not that of the whole image.
    return LabelFile([Annotation(row["image"], tags=(row["class"],)) for row in rows if row["image"] and row["class"]])
