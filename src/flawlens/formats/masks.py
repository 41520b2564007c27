"""Read label images as they were painted; write masks and images with their spacing."""

import colorsys
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from flawlens.errors import UsageError
from flawlens.formats import registry, scale
from flawlens.formats.arrays import upright
from flawlens.formats.guards import blaming
from flawlens.formats.reading import read
from flawlens.formats.stored import Painting
from flawlens.units import Spacing

__all__ = ["Painting", "class_colour", "read_orientation", "read_painting", "upright", "write_image", "write_mask"]

# After black come Okabe and Ito's seven colours, which colour-blind people can tell apart, then the gaps between them.
_COLOURS = (
    (0, 0, 0),
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (204, 121, 167),
    (240, 228, 66),
    (0, 114, 178),
    (213, 94, 0),
    (150, 90, 230),
    (140, 220, 80),
    (255, 50, 120),
    (0, 235, 220),
)
_GOLDEN_TURN = 0.381966


def class_colour(number: int) -> tuple[int, int, int]:
    """The colour of a class in masks and reports; black for the background."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    hsv = colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, 0.55 + 0.2 * (number % 3), 0.95)
    red, green, blue = (round(255 * part) for part in hsv)
    return red, green, blue


def read_painting(path: str | Path) -> Painting:
    path = Path(path)
    with blaming(path):
        return registry.ask(path, "read_painting") or Painting(np.asarray(read(path)))


def read_orientation(path: str | Path) -> int:
    """The EXIF code by which `read` turns this image; 1 is none. `upright` turns a label array alike."""
    path = Path(path)
    with blaming(path):
        return registry.ask(path, "read_orientation") or 1


def write_mask(
    path: str | Path, mask: np.ndarray, *, spacing: Spacing | None = None, valid: np.ndarray | None = None
) -> None:
    """Write class numbers with a palette, as PNG or TIFF by the suffix. Pixels outside `valid` become transparent."""
    path, top = Path(path), int(mask.max())
    has_unlabelled = valid is not None and not valid.all()
    if top + has_unlabelled > 255 or (mask.dtype.kind == "i" and mask.min() < 0):
        raise UsageError(f"{path} cannot hold these class numbers. A mask has room for 0 to 255.")
    indices = mask.astype(np.uint8, copy=False)
    if _is_tiff(path, fits_png=mask.ndim == 2):
        from flawlens.formats.tiff_writing import write_tiff

        if has_unlabelled:
            raise UsageError(f"{path} cannot mark unlabelled pixels. Write the mask as PNG.")
        write_tiff(path, indices, spacing=spacing, palette=palette(256))
        return
    options = {}
    if valid is not None and has_unlabelled:
        indices = np.where(valid, indices, np.uint8(top + 1))
        options["transparency"] = top + 1
    picture = Image.fromarray(indices)
    # With a palette this short, Pillow packs several pixels into a byte, which more than halves the time.
    picture.putpalette(palette(max(2, top + 1 + has_unlabelled)).tobytes())
    _save_png(path, picture, spacing, **options)


def write_image(path: str | Path, pixels: np.ndarray, *, spacing: Spacing | None = None, compress: bool = True) -> None:
    """Write pixels without loss, as PNG or TIFF by the suffix. Three axes that end in 3 are RGB; others a volume.

    A TIFF of noisy pixels is written far quicker, and is hardly larger, without `compress`.
    """
    path = Path(path)
    is_rgb = pixels.ndim > 2 and pixels.shape[-1] == 3 and (spacing is None or len(spacing) < pixels.ndim)
    fits_png = (pixels.ndim - is_rgb, pixels.dtype.name, is_rgb) in (
        (2, "uint8", False),
        (2, "uint8", True),
        (2, "uint16", False),
    )
    if _is_tiff(path, fits_png=fits_png):
        from flawlens.formats.tiff_writing import write_tiff

        write_tiff(path, pixels, spacing=spacing, is_rgb=is_rgb, compress=compress)
    else:
        _save_png(path, Image.fromarray(pixels), spacing)


def _is_tiff(path: Path, *, fits_png: bool) -> bool:
    suffixes = (".png", ".tif", ".tiff") if fits_png else (".tif", ".tiff")
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} cannot hold these pixels without loss. End its name in {' or '.join(suffixes)}.")
    return path.suffix.lower() != ".png"


def palette(size: int) -> np.ndarray:
    return np.array([class_colour(number) for number in range(size)], np.uint8)


def _save_png(path: Path, picture: Image.Image, spacing: Spacing | None, **options: object) -> None:
    text = PngImagePlugin.PngInfo()
    if spacing is not None:
        text.add_text(scale.STAMP_KEY, scale.stamp(spacing, (picture.height, picture.width)))
        if min(spacing) > 1e-6:  # For other programs. The field counts pixels per metre in 31 bits.
            options["dpi"] = tuple(scale.MM_PER_INCH / size for size in reversed(spacing))
    picture.save(path, "PNG", pnginfo=text, compress_level=1, **options)
