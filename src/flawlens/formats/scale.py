"""What a file says about its pixel size, and how far that can be trusted."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from flawlens.formats.guards import FileProblem
from flawlens.units import Spacing, format_spacing, is_spacing

MM_PER_INCH = 25.4
STAMP_KEY = "flawlens_scale"
_STAMP_VERSION = 1
# Cameras, screens and editors write these whatever the picture shows.
_DEFAULT_DPI = (1, 2.54, 25.4, 72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 220, 240, 300, 314, 330, 350)


@dataclass(frozen=True)
class Scale:
    """`spacing` is the pixel size on the part, `pitch` that on the detector.

    `note` explains a doubt or a derivation; it is dropped when the user states the scale.
    """

    spacing: Spacing | None = None
    pitch: Spacing | None = None
    note: str | None = None


def from_lengths(sizes: Sequence[float | None]) -> Scale:
    """From millimetres per axis; None, zero and NaN stand for an axis that the file leaves open."""
    known = tuple(float(size) for size in sizes if size is not None)
    if is_spacing(sizes):
        return Scale(known)
    if len(sizes) == 3 and is_spacing(sizes[1:]):
        in_plane = format_spacing(known[-2:])
        return Scale(note=f"Pixels measure {in_plane}, but the distance between slices is not stated. Give --spacing.")
    return Scale()


def from_unitless(sizes: Sequence[float]) -> Scale:
    """NRRD and MetaImage sizes are millimetres by convention, but writers put 1 where they know nothing."""
    if all(size == 1 for size in sizes):
        return Scale(note="The stated pixel size of 1, without a unit, is a placeholder. Give --spacing if it is true.")
    return from_lengths(sizes)


def from_dpi(dpi: Sequence[float]) -> Scale:
    """Dots per inch (y, x) are never a size on the part by themselves: at best they are a sensor's pitch."""
    if not is_spacing(dpi) or is_print_default(dpi[0]):
        return Scale()
    pitch = tuple(MM_PER_INCH / float(dots) for dots in dpi)
    return Scale(
        pitch=pitch,
        note=f"The stated {float(dpi[0]):.0f} dpi ({format_spacing(pitch)}) may be a print setting and is not used. "
        "Give --magnification (1 for a flatbed scan) if it is the true pitch, or --spacing.",
    )


def is_print_default(dpi: float) -> bool:
    return any(math.isclose(dpi, default, rel_tol=0.005) for default in _DEFAULT_DPI)


def stamp(spacing: Spacing, grid: Sequence[int]) -> str:
    """Header text that keeps a spacing exactly, which the whole-number fields of PNG and TIFF cannot."""
    return json.dumps({"version": _STAMP_VERSION, "spacing_mm": list(map(float, spacing)), "grid": list(grid)})


def from_stamp(text: str | None, grid: Sequence[int]) -> Scale | None:
    if text is None:
        return None
    fields = json.loads(text)
    if fields["version"] > _STAMP_VERSION:
        raise FileProblem("was written by a newer flawlens. Update flawlens.")
    # Editors keep header text when they resize a picture, and the spacing is then no longer true.
    if fields["grid"] != list(grid) or len(fields["spacing_mm"]) != len(grid):
        return None
    return from_lengths(fields["spacing_mm"])
