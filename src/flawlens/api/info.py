"""Say what a file holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.formats import read
from flawlens.units import format_spacing


def info(
    source: str | Path | np.ndarray,
    *,
    spacing: str | float | Sequence[float] | None = None,
    stack: bool = False,
    magnification: float | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
) -> dict[str, Any]:
    """Describe an image or volume as `flawlens.read` sees it, with the same options. A volume is not loaded.

    The keys are shape, dtype, spacing_mm (in axis order, or None), axes, channels, bits, databar_rows and notes.
    """
    scan = read(
        source, spacing=spacing, stack=stack, magnification=magnification, raw_shape=raw_shape, raw_dtype=raw_dtype
    )
    return {
        "shape": list(scan.shape),
        "dtype": scan.dtype.name,
        "spacing_mm": list(scan.spacing) if scan.spacing else None,
        "axes": "zyx"[-len(scan.grid) :] + "c" * (scan.channels > 1),
        "channels": scan.channels,
        "bits": scan.bits,
        "databar_rows": scan.databar_rows,
        "notes": list(scan.notes),
    }


def describe(facts: dict[str, Any]) -> str:
    """The result of `info` as text for the terminal."""
    axes = facts["axes"].removesuffix("c")
    grid, spacing = facts["shape"][: len(axes)], facts["spacing_mm"]
    depth = f", {facts['bits']} bits used" if facts["bits"] else ""
    lines = [
        ("Size", f"{' × '.join(map(str, grid))} {'pixels' if len(axes) == 2 else 'voxels'} ({', '.join(axes)})"),
        ("Values", f"{facts['dtype']}{depth}, {facts['channels']} channel{'s' * (facts['channels'] > 1)}"),
        ("Pixel size", format_spacing(spacing) if spacing else "unknown, so flaws are measured in pixels"),
    ]
    if spacing:
        extent = " × ".join(f"{count * size:.4g}" for count, size in zip(grid, spacing, strict=True))
        lines.append(("Extent", f"{extent} mm"))
    lines += [("Note", note) for note in facts["notes"]]
    return "\n".join(f"{label:<12}{text}" for label, text in lines)
