"""Audit a data set before it wastes a training run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from flawlens.datasets.audit import Audit, audit
from flawlens.datasets.audit_content import compare_content
from flawlens.datasets.opening import Data
from flawlens.errors import UsageError
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.audit import Summary, describe, summarise, write_folder
from flawlens.report.page import REPORT_FILE
from flawlens.scan import Scan
from flawlens.weights import DINO, find_weights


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
    compare: bool = True,
    weights: str | Path | None = None,
) -> Checked:
    """Read every image and label of a folder, or of (image, mask) arrays, and report what is wrong with them.

    `output` gets a page with overlays and plots, and check.json. `listing` names a text file of the images to use,
    or several such files, which are then taken as the sides of a split. What is wrong with single files is reported,
    not raised. With an `output` and `compare`, a pretrained network also ranks the classes that look wrong and
    clusters the unlabelled images; `weights` is a folder made by `fetch_weights`.
    """
    folder = None if output is None else Path(output)
    if folder:
        require_vacant(folder)
    listings = [listing] if isinstance(listing, str | Path) else listing or []
    found = audit(data, listings=listings, labels=labels)
    if folder and compare:
        found = _with_content(found, Path(weights) if weights else None)
    summary = summarise(found)
    if folder:
        with new_folder(folder) as scratch:
            write_folder(scratch, found, summary)
    return Checked(summary["usable"], folder and folder / REPORT_FILE, summary, describe(found, summary))


def _with_content(found: Audit, weights: Path | None) -> Audit:
    def features(scans: Iterable[Scan], count: int) -> np.ndarray:
        if not find_spec("timm"):
            raise UsageError('That needs PyTorch. In the flawlens folder, run: pip install ".[train]"')
        file = find_weights(DINO, weights)  # Before torch, which takes seconds to import.
        from flawlens.training import glances

        return glances.describe(scans, count, weights=file)

    try:
        return replace(found, content=compare_content(found.images, found.dataset.classes, features))
    except UsageError as error:  # The rest of the check is of use without it.
        found.problems.warn(
            "Images not compared", f"No labels are ranked and no images clustered, as with --no-compare. {error}"
        )
        return found
