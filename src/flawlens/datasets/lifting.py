"""Take the paint off a mask that is a copy of its photo, painted over."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from flawlens.datasets.paint import COLOUR, WHITE, Paint, tally, to_codes, to_rgb
from flawlens.scan import Scan

MARGIN = 20
"""How far noise may carry a colour beyond black or white."""


def lift(paint: Paint, read_photo: Callable[[], Scan]) -> Paint:
    """The paint alone, as pure hues or white on black. Any other kind of mask is returned as it is."""
    if paint.palette is not None or paint.codes.ndim != 2:
        return paint
    if (under := _photo_under(paint, read_photo)) is None:
        return paint
    codes, rgb = paint.codes, to_rgb(paint.codes)
    changed = _strongest_channel(cv2.absdiff(rgb, under)) > _noise(paint)
    colours, pixels = tally(codes[changed])
    solid = colours[pixels > 0.01 * pixels.sum()]
    # Where the photo happens to be close to the paint, the exact colour of the paint still gives it away.
    changed |= np.isin(codes, solid[solid >= COLOUR])

    # Thin paint lies on the way from the photo's colour to its own, which is as far as that way leads.
    start = under[changed].astype(np.float32)
    step = rgb[changed] - start
    cover = (abs(step) / (np.where(step > 0, WHITE - start, start) + MARGIN)).max(axis=1)
    is_solid = np.isin(codes[changed], solid)
    pure = (start + step / np.where(is_solid, 1, cover)[:, None]).clip(0, WHITE)
    opacity = np.zeros(codes.shape, np.uint8)
    opacity[changed] = WHITE * cover
    reach = np.ones((5, 5) if paint.lossy else (3, 3), np.uint8)
    on_brush = is_solid | (opacity[changed] >= cv2.dilate(opacity, reach)[changed] // 2)

    lifted = np.zeros(codes.shape, np.int32)
    lifted[changed] = _hues(pure) * on_brush
    return replace(paint, codes=lifted, lifted=True, lossy=paint.lossy or not is_solid.all())


def _photo_under(paint: Paint, read_photo: Callable[[], Scan]) -> np.ndarray | None:
    """The photo in RGB as it was before it was painted on, if it was."""
    sparse = (slice(None, None, max(1, round((paint.codes.size / 50_000) ** 0.5))),) * 2
    sample = paint.codes[sparse]
    distinct, pixels = tally(sample)
    if len(distinct) <= 16:
        return None
    sample_rgb = to_rgb(sample).astype(np.int16)
    textured = (abs(sample_rgb.mean(axis=-1) - 128) < 108) & ~np.isin(sample, distinct[np.argsort(pixels)[-3:]])
    if textured.mean() < 0.03:
        return None
    scan = read_photo()
    if scan.grid != paint.codes.shape or scan.channels not in (1, 3):
        return None
    photo = np.asarray(scan)
    if scan.channels == 3:
        photo = (photo >> 8 if photo.dtype == np.uint16 else photo).astype(np.uint8)
        alike = abs(sample_rgb - photo[sparse]).max(axis=-1) <= _noise(paint)
        return photo if alike[textured].mean() >= 0.5 else None
    bare = textured & (np.ptp(sample_rgb, axis=-1) < 24)
    greys, originals = sample_rgb[..., 1][bare], photo[sparse][bare].astype(float)
    if bare.mean() < 0.02 or not np.ptp(greys) or not np.ptp(originals):
        return None
    if photo.dtype == np.uint8 and np.quantile(abs(greys - originals), 0.9) <= _noise(paint) / 4:
        return cv2.merge([photo] * 3)
    # Exporting for the editor may have changed depth and contrast. Then only coloured paint can be told from photo.
    if np.corrcoef(greys, originals)[0, 1] < 0.9:
        return None
    return cv2.merge([WHITE - _strongest_channel(WHITE - to_rgb(paint.codes))] * 3)


def _noise(paint: Paint) -> int:
    return 48 if paint.lossy else 8


def _strongest_channel(rgb: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])


def _hues(colours: np.ndarray) -> np.ndarray:
    """The codes of the nearest of twelve pure hues. Black, grey and white paint all become white."""
    tint = colours - colours.min(axis=1, keepdims=True)
    strength = tint.max(axis=1, keepdims=True)
    levels = np.where(strength > 64, np.round(2 * tint / strength.clip(1)), 2)
    return to_codes(np.ceil(levels * WHITE / 2).astype(np.uint8))
