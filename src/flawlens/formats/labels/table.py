"""A CSV or XLSX table of image and class."""

from pathlib import Path

from flawlens.errors import UsageError
from flawlens.formats.labels.annotation import Annotation, LabelFile
from flawlens.formats.tables import read_table

IMAGE_COLUMN = ("image", "file", "file name", "image name", "image path", "file path", "path", "image id")
CLASS_COLUMN = ("class", "label", "class name", "category", "defect")
_BOX_COLUMNS = (["xmin"], ["bbox"], ["x1", "x2"], ["x", "w"], ["x", "width"])


def read(path: Path, document: None) -> LabelFile | None:
    """A row with an empty class leaves its image not labelled."""
    rows = read_table(path, [IMAGE_COLUMN, CLASS_COLUMN])
    headings = {heading.lower().replace("_", "") for row in rows[:1] for heading in row}
    if "verdict" in headings:
        return None  # A model's results are not labels.
    if any(headings.issuperset(columns) for columns in _BOX_COLUMNS):
        raise UsageError(
            f"{path} lists boxes, but a table can only give a class per image. Export them as COCO or YOLO."
        )
    return LabelFile([Annotation(row["image"], tags=(row["class"],)) for row in rows if row["image"] and row["class"]])
