"""Audit a data set before it wastes a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flawlens.datasets.audit import audit
from flawlens.datasets.opening import Data
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.audit import Summary, describe, summarise, write_folder
from flawlens.report.page import REPORT_FILE


@dataclass(frozen=True)
class Checked:
    """`summary` is the content of check.json, and `page` the report, if one was written. Printing it gives `text`."""

    usable: bool
    page: Path | None
    summary: Summary = field(repr=False)
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def check(
    data: Data,
    output: str | Path | None = None,
    *,
    listing: str | Path | Sequence[str | Path] | None = None,
    labels: str | None = None,
) -> Checked:
    """Read every image and label of a folder, or of (image, mask) arrays, and report what is wrong with them.

    `output` gets a page with overlays and plots, and check.json. `listing` names a text file of the images to use,
    or several such files, which are then taken as the sides of a split. What is wrong with single files is reported,
    not raised.
    """
    folder = None if output is None else Path(output)
    if folder:
        require_vacant(folder)
    listings = [listing] if isinstance(listing, str | Path) else listing or []
    found = audit(data, listings=listings, labels=labels)
    summary = summarise(found)
    if folder:
        with new_folder(folder) as scratch:
            write_folder(scratch, found, summary)
    return Checked(summary["usable"], folder and folder / REPORT_FILE, summary, describe(found, summary))
