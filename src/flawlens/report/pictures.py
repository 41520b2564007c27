"""Pictures for pages: any pixels made viewable, shrunk, outlined, and embedded as data URIs."""

import base64
import io

import cv2
import numpy as np
from PIL import Image

from flawlens.blocks import blocks
from flawlens.formats.masks import class_colour


def css_colour(class_number: int) -> str:
    return "#{:02x}{:02x}{:02x}".format(*class_colour(class_number))


def viewable(pixels: np.ndarray, *, like: np.ndarray | None = None) -> np.ndarray:
    """8-bit grey (y, x) or RGB (y, x, 3). Deeper pixels are stretched between their 0.1 and 99.9 percentiles.

    Parts of one picture are stretched alike when each is given the same sample of it as `like`.
    """
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 3 else pixels[..., 0]
    if pixels.dtype == np.uint8:
        return pixels
    step = max(1, round(np.sqrt(pixels.size / 100_000)))
    sample = (pixels[::step, ::step] if like is None else like).astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0.1, 99.9]) if sample.size else (0, 1)
    if low == high:
        low, high = sample.min(), sample.max()
    picture = np.empty(pixels.shape, np.uint8)
    for block in blocks(pixels.shape[:2], 1024):
        stretched = (pixels[block.core].astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low or 1))
        picture[block.core] = np.nan_to_num(stretched.clip(0, 255), copy=False)
    return picture


def shrink(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Average an 8-bit picture down to `size` (rows, columns)."""
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


def shrink_marks(marks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shrink a mask or a probability map by its maximum, so that a hairline crack or a single pit stays visible."""
    if marks.shape == size:
        return marks
    reach = [-(-have // want) for have, want in zip(marks.shape, size, strict=True)]
    grown = cv2.dilate(marks.astype(np.uint8, copy=False), np.ones(reach, np.uint8), anchor=(0, 0))
    return cv2.resize(grown, size[::-1], interpolation=cv2.INTER_NEAREST)


def scaled(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    """Rows and columns of `shape` at `scale`, never enlarged."""
    return max(1, round(shape[0] * min(scale, 1))), max(1, round(shape[1] * min(scale, 1)))


def data_uri(picture: np.ndarray, *, quality: int = 80) -> str:
    """An 8-bit grey or RGB picture as the `src` of an <img>."""
    return embedded(Image.fromarray(picture), "jpeg", quality=quality)


def stencil(marked: np.ndarray) -> str:
    """Data URI of a boolean mask: white where it holds, transparent elsewhere."""
    picture = Image.frombytes("1", marked.shape[::-1], np.packbits(marked, axis=1).tobytes())
    return embedded(picture, "png", transparency=0, compress_level=3)


def veil(strength: np.ndarray) -> str:
    """Data URI of an 8-bit map: white, and as opaque as the map is high, in 32 steps that compress well."""
    picture = Image.fromarray(strength // 8)
    picture.putpalette([value for level in range(32) for value in (255, 255, 255, 8 * level)], "RGBA")
    return embedded(picture, "png", compress_level=3)


def embedded(picture: Image.Image, kind: str, **options: int) -> str:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getbuffer()).decode()}"


def thumbnail(pixels: np.ndarray, *, longest: int) -> str:
    """Data URI of (y, x[, channels]) pixels of any depth, at most `longest` pixels long."""
    return data_uri(shrink(viewable(pixels), scaled(pixels.shape, longest / max(pixels.shape[:2]))))


def overlay(pixels: np.ndarray, mask: np.ndarray, *, valid: np.ndarray | None = None, longest: int) -> str:
    """Like `thumbnail`, with the classes of `mask` tinted and outlined, and pixels outside `valid` hatched."""
    size = scaled(mask.shape, longest / max(mask.shape))
    picture = shrink(viewable(pixels), size)
    picture = np.dstack([picture] * 3) if picture.ndim == 2 else picture
    mask = shrink_marks(mask, size)
    marked = mask > 0
    colours = np.array([class_colour(number) for number in range(int(mask.max()) + 1)])[mask[marked]]
    outline = (cv2.erode(mask, np.ones((3, 3), np.uint8)) != mask)[marked, None]
    picture[marked] = np.where(outline, colours, 0.3 * colours + 0.7 * picture[marked])
    if valid is not None:
        stripes = np.add.outer(np.arange(size[0]), np.arange(size[1])) % 8 < 2
        picture[stripes & (shrink_marks(valid, size) == 0)] = 128
    return data_uri(picture)
