"""Take the drift out of a stack of sections, and write it as one volume."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flawlens import formats
from flawlens.api.inputs import Input
from flawlens.api.windows import parse_window
from flawlens.blocks import window_shape
from flawlens.console import Ticker, progress_bar, say
from flawlens.errors import UsageError
from flawlens.formats.tiff_writing import write_tiff
from flawlens.inference import stacks
from flawlens.measure.drift import SMALLEST_SIDE, Drift
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.pores import write_shifts
from flawlens.scan import Scan

VOLUME_FILE, SHIFTS_FILE = "aligned.tif", "shifts.csv"


@dataclass(frozen=True)
class Alignment:
    """`scan` is the aligned stack, and `volume` its file, when a folder was written."""

    scan: Scan
    drift: Drift
    volume: Path | None


def align(
    sections: Input,
    output: str | Path | None = None,
    *,
    spacing: str | float | Sequence[float] | None = None,
    landmark: str | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
) -> Alignment:
    """Align a folder of numbered sections, a volume file or an array (z, y, x).

    Steady motion is left in, since slanting structures and shine-through look the same. `landmark` is a region (y, x),
    such as "0:120,:", that shows something known to stand still; all of its motion is then taken out.
    """
    if output is not None:
        require_vacant(Path(output))
    scan = formats.read(sections, spacing=spacing, stack=True, raw_shape=raw_shape, raw_dtype=raw_dtype)
    if not stacks.can_align(scan) or scan.channels not in (1, 3):
        raise UsageError(
            f"{scan.name} has the shape {scan.shape}. Give a stack of {stacks.FEWEST_SECTIONS} or more grey or RGB "
            f"sections, each at least {SMALLEST_SIDE} pixels high and wide."
        )
    region = parse_window(landmark, window_shape(stacks.specimen_of(scan)), "--landmark") if landmark else None
    if region and min(window_shape(region)) < SMALLEST_SIDE:
        raise UsageError(f"--landmark {landmark} is too small to follow. Give {SMALLEST_SIDE} pixels or more each way.")
    with progress_bar() as progress:
        scan, drift = stacks.aligned(scan, Ticker(progress), region)
    for doubt in stacks.doubts_about(drift):
        say(f"In {scan.name}, {doubt}.")
    if output is None:
        return Alignment(scan, drift, None)
    with new_folder(Path(output)) as folder:
        write_tiff(folder / VOLUME_FILE, scan.pixels, spacing=scan.spacing, is_rgb=scan.channels == 3, compress=False)
        write_shifts(folder / SHIFTS_FILE, drift)
    return Alignment(scan, drift, Path(output) / VOLUME_FILE)
