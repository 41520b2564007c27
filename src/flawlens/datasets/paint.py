"""A mask file as one code per pixel, and a count of those codes.

A code is a grey value, or COLOUR plus 0xRRGGBB. In a legend it is spelt "255" or "#ff0000".
"""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from flawlens.errors import UsageError
from flawlens.formats.masks import read_painting

COLOUR = 1 << 24
WHITE = 255
MAX_NUMBER = 31
"""Values up to here are class numbers; an editor shows them all as black, so nobody paints with them."""
FEW = 64
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Paint:
    """With a `palette` of codes, `codes` are indices into it. `lifted` paint was taken off a copy of the photo.

    `lossy` codes may be off, through compression or because the paint was thin.
    """

    codes: np.ndarray
    palette: np.ndarray | None = None
    opaque: np.ndarray | None = None
    lossy: bool = False
    lifted: bool = False
    orientation: int = 1


@dataclass(frozen=True, eq=False)
class Census:
    """For each of `codes`: its pixels, those inside a flat area, and those on a slope between two other codes."""

    codes: np.ndarray
    pixels: np.ndarray
    flat: np.ndarray
    sloping: np.ndarray
    transparent: int = 0
    palette: np.ndarray | None = None
    lossy: bool = False
    lifted: bool = False

    def by_colour(self) -> "Census":
        return self if self.palette is None else replace(self, codes=self.palette[self.codes], palette=None)


def pool(censuses: list[Census]) -> Census:
    codes, place = np.unique(np.concatenate([census.codes for census in censuses]), return_inverse=True)
    pixels, flat, sloping = (
        np.bincount(place, np.concatenate([getattr(census, name) for census in censuses]))
        for name in ("pixels", "flat", "sloping")
    )
    transparent = sum(census.transparent for census in censuses)
    lossy, lifted = any(census.lossy for census in censuses), any(census.lifted for census in censuses)
    return Census(codes, pixels, flat, sloping, transparent, lossy=lossy, lifted=lifted)


def spell(code: int) -> str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else str(code)


def to_codes(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(rgb, -1, 0)
    grey = (red == green) & (green == blue)
    if grey.all():
        return np.ascontiguousarray(red)
    return np.where(grey, red, COLOUR | red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue)


def to_rgb(codes: np.ndarray) -> np.ndarray:
    codes = codes.astype(np.int32)
    channels = [np.where(codes >= COLOUR, codes >> shift & 255, codes.clip(0, WHITE)) for shift in (16, 8, 0)]
    return np.stack(channels, axis=-1).astype(np.uint8)


def runs(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Value and length of each run in reading order. Masks have few, so work on runs is quick and small."""
    line = codes.ravel()
    starts = np.flatnonzero(np.concatenate([[line.size > 0], line[1:] != line[:-1]]))
    return line[starts], np.diff(starts, append=line.size)


def tally(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, lengths = runs(codes)
    distinct, place = np.unique(values, return_inverse=True)
    return distinct.astype(np.int64), np.bincount(place, lengths)


def lowest_and_highest(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each pixel and its eight neighbours."""
    return cv2.erode(values, SQUARE), cv2.dilate(values, SQUARE)


def read_paint(source: Path | np.ndarray, axes: int, where: object) -> Paint:
    """`axes` are those of the image, without its channels."""
    if isinstance(source, np.ndarray):
        return _from_array(source, axes, where)
    painting = read_painting(source)
    values, palette = painting.values, painting.palette
    paint = Paint(values, None, painting.opaque, painting.lossy, orientation=painting.orientation)
    if palette is not None:
        palette = to_codes(np.pad(palette, ((0, max(256 - len(palette), 0)), (0, 0))).astype(np.uint8))
        if len(tally(values)[0]) <= FEW:
            return replace(paint, palette=palette.astype(np.int64))
        codes = palette[values]
    elif values.ndim == axes + 1 and values.shape[-1] == 3:
        codes = to_codes(_whole_numbers(values, where).astype(np.uint8))
    else:
        # In a one-bit file a set bit is white, not class 1: it may well be the background.
        codes = values * np.uint8(WHITE) if values.dtype == bool else _whole_numbers(values, where)
    return replace(paint, codes=codes)


def take_census(paint: Paint) -> Census:
    codes = paint.codes
    shown = codes if paint.opaque is None else codes[paint.opaque]
    distinct, pixels = tally(shown)
    flat, sloping = pixels, np.zeros_like(pixels)
    if paint.palette is None and distinct.size and distinct[-1] > MAX_NUMBER and (len(distinct) > 2 or paint.lossy):
        planes = codes.reshape(-1, codes.shape[-1])
        planes = to_rgb(planes) if distinct[-1] >= COLOUR else planes
        low, high = lowest_and_highest(planes)
        uneven = _any_channel(high - low > (6 if paint.lossy else 0), codes.shape)
        between = _any_channel((low < planes) & (planes < high), codes.shape)
        labelled = True if paint.opaque is None else paint.opaque
        flat = pixels - _count(codes[uneven & labelled], distinct)
        sloping = _count(codes[between & labelled], distinct)
    census = Census(distinct, pixels, flat, sloping, codes.size - shown.size, paint.palette, paint.lossy, paint.lifted)
    if len(distinct) > 4096 and distinct[-1] >= COLOUR:
        # JPEG noise has countless colours; a coarser count keeps a large data set's censuses small.
        coarse = to_codes((np.round(to_rgb(distinct) / 17) * 17).astype(np.uint8)).astype(np.int64)
        return pool([replace(census, codes=coarse)])
    return census


def _from_array(mask: np.ndarray, axes: int, where: object) -> Paint:
    if mask.dtype.kind not in "buif" or mask.ndim < 2 or not mask.size:
        raise UsageError(f"{where} is not an array of pixels. Give class numbers in the shape of the image.")
    values = _whole_numbers(mask, where)
    if mask.ndim == axes + 1 and mask.shape[-1] in (1, 3):
        return Paint(to_codes(values.astype(np.uint8)) if mask.shape[-1] == 3 else values[..., 0])
    return Paint(values)


def _any_channel(flags: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    return (flags[..., 0] | flags[..., 1] | flags[..., 2] if flags.ndim == 3 else flags).reshape(grid)


def _count(codes: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    found, pixels = tally(codes)
    return np.bincount(np.searchsorted(distinct, found), pixels, len(distinct))


def _whole_numbers(values: np.ndarray, where: object) -> np.ndarray:
    """8 or 16 bit values, with the white of a deeper file at 255."""
    if values.dtype in (bool, np.uint8):
        return values.view(np.uint8)
    if values.dtype.kind == "f" and values.max() <= 1 and (values % 1).any():
        values = np.round(values * WHITE)
    if not 0 <= values.min() <= values.max() <= 65535 or (values.dtype.kind == "f" and (values % 1).any()):
        raise UsageError(
            f"{where} holds values from {values.min()} to {values.max()} that are not class numbers. "
            "Save it with whole numbers from 0, and give unlabelled pixels a value such as 255."
        )
    values = values.astype(np.uint16)
    if values.max() >= WHITE << 8:
        soft = len(tally(values)[0]) > FEW
        values = values >> 8 if soft else np.where(values > WHITE, values >> 8, values)
    return values.astype(np.uint8) if values.max() <= WHITE else values
