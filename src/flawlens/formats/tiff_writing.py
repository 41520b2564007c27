"""Write TIFF files that ImageJ opens at the right scale."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flawlens.formats import scale
from flawlens.units import Spacing

_CLASSIC_TIFF_BYTES = 2**32 - 2**28  # Leaves room for headers, and for data that grow when compressed.


def write_tiff(
    path: Path, pixels: np.ndarray, *, spacing: Spacing | None, is_rgb: bool = False, palette: np.ndarray | None = None
) -> None:
    grid = pixels.shape[:-1] if is_rgb else pixels.shape
    is_big = pixels.nbytes > _CLASSIC_TIFF_BYTES
    imagej_types = ("uint8",) if is_rgb else ("uint8", "uint16", "float32")
    metadata: dict[str, Any] = {"axes": "ZYX"[-len(grid) :] + "S" * is_rgb}
    resolution = None
    if spacing is not None:
        unit, size = ("mm", 1.0) if min(spacing) >= 0.1 else ("micron", 1e-3)
        resolution = (size / spacing[-1], size / spacing[-2])
        metadata |= {"unit": unit, scale.STAMP_KEY: scale.stamp(spacing, grid)}
        if len(grid) == 3:
            metadata["spacing"] = spacing[0] / size
    tifffile.imwrite(
        path,
        pixels,
        imagej=pixels.dtype.name in imagej_types and not is_big,
        bigtiff=is_big,
        photometric="rgb" if is_rgb else "minisblack" if palette is None else "palette",
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        compression="zlib",
        compressionargs={"level": 1},
        resolution=resolution,
        resolutionunit="none",
        metadata=metadata,
    )
