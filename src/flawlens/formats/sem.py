"""Pixel size and data bar of scanning electron micrographs from FEI (Thermo Fisher) and Zeiss instruments."""

import numpy as np
from tifffile import TiffFile

from flawlens.scan import Pixels
from flawlens.units import to_millimetres

_ZEISS_REFERENCE_WIDTH = 1024
_ZEISS_PIXEL_SIZE_FIELD = 3
_THICKEST_FRAME = 4


def pixel_size(tiff: TiffFile) -> tuple[float | None, float | None]:
    """In millimetres, along y and x."""
    width = tiff.pages.first.imagewidth
    if fei := _fei_header(tiff):
        scan = fei.get("Scan", {})
        return to_millimetres(scan.get("PixelHeight") or 0, "m"), to_millimetres(scan.get("PixelWidth") or 0, "m")
    if len(fields := (tiff.sem_metadata or {}).get("", ())) > _ZEISS_PIXEL_SIZE_FIELD:
        size = to_millimetres(f"{fields[_ZEISS_PIXEL_SIZE_FIELD] * _ZEISS_REFERENCE_WIDTH / width:.9g}", "m")
        return size, size
    return None, None


def databar_rows(tiff: TiffFile, samples: Pixels) -> int:
    """How many rows at the bottom of `samples` (y, x, sample) are the instrument's caption."""
    if fei := _fei_header(tiff):
        return max(samples.shape[0] - (fei.get("Image", {}).get("ResolutionY") or samples.shape[0]), 0)
    return _framed_box_rows(samples) if tiff.sem_metadata else 0


def _fei_header(tiff: TiffFile) -> dict:
    """Empty unless the picture is still as wide as it was scanned: editors keep the header when they resize."""
    header, width = tiff.fei_metadata or {}, tiff.pages.first.imagewidth
    return header if header.get("Image", {}).get("ResolutionX", width) == width else {}


def _framed_box_rows(samples: Pixels) -> int:
    """Zeiss draws a framed box over the scan and does not record where, so look for the top of its frame.

    That is a row of one value directly above a row of another, which a noisy scan never has.
    """
    height, width, _ = samples.shape
    margin = width // 50 + 2
    bottom = samples[height - height // 4 :, margin:-margin, 0]
    if not bottom.size:
        return 0
    is_flat, level = (bottom == bottom[:, :1]).all(axis=1), bottom[:, 0]
    edges = np.flatnonzero(is_flat[:-1] & is_flat[1:] & (level[:-1] != level[1:]))
    if not len(edges):
        return 0
    top = int(edges[0])
    while top > max(edges[0] - _THICKEST_FRAME + 1, 0) and is_flat[top - 1] and level[top - 1] == level[top]:
        top -= 1
    return len(bottom) - top
