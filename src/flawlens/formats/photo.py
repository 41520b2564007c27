"""PNG, JPEG and BMP. Pillow reads the header; the decoder that keeps full depth and notices damage reads the pixels."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
import simplejpeg
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin

from flawlens.formats import scale
from flawlens.formats.arrays import orientation_notes, plain_colours, split_alpha, swaps_axes, upright
from flawlens.formats.guards import FileProblem, check_size
from flawlens.formats.stored import Painting, Stored

# Image.open would hide why a header is damaged, and take a camera's JPEG with a preview for an animation.
_OPENERS: dict[bytes, Callable[[BinaryIO], Image.Image]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_PILLOW_LIMIT_LOCK = threading.Lock()
# libjpeg's warnings about lost pixels. Its others are about harmless habits of cameras, such as padding.
_JPEG_DAMAGE = re.compile("premature end|bad (huffman|arithmetic) code|instead of RST", re.IGNORECASE)


def read(path: Path) -> Stored:
    data = path.read_bytes()
    header = _open(BytesIO(data))
    orientation = _orientation(header)
    pixels, channels = plain_colours(_decode(header, data))
    pixels = upright(pixels, orientation)
    dpi = header.info.get("dpi", (0, 0))[:: 1 if swaps_axes(orientation) else -1]
    stated = scale.from_stamp(header.info.get(scale.STAMP_KEY), pixels.shape[:2]) or scale.from_dpi(dpi)
    return Stored(pixels, channels, stated, notes=orientation_notes(orientation))


def read_painting(path: Path) -> Painting:
    data = path.read_bytes()
    header = _open(BytesIO(data))
    orientation = _orientation(header)
    if header.mode != "P":
        values, opaque = split_alpha(upright(_decode(header, data), orientation))
        return Painting(values, None, opaque, header.format == "JPEG", orientation)
    values = upright(np.array(header), orientation)
    palette = np.array(header.getpalette(), np.uint8).reshape(-1, 3)
    opaque = None
    if header.has_transparency_data:
        _, opaque = split_alpha(upright(np.asarray(header.convert("RGBA")), orientation))
    return Painting(values, palette, opaque, False, orientation)


def read_orientation(path: Path) -> int:
    with path.open("rb") as file:
        return _orientation(_open(file))


def read_grid(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        header = _open(file)
        return header.size if swaps_axes(_orientation(header)) else (header.height, header.width)


def _open(file: BinaryIO) -> Image.Image:
    opener = _OPENERS[file.read(2)]
    file.seek(0)
    # Ordinary scans exceed Pillow's size limit. It belongs to the whole process, so it is lifted for the header only.
    with _PILLOW_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            header = opener(file)
        finally:
            Image.MAX_IMAGE_PIXELS = limit
    check_size((header.height, header.width))
    if getattr(header, "n_frames", 1) > 1:
        raise FileProblem("is an animation. Save its frames as single images, or as a TIFF stack.")
    return header


def _orientation(header: Image.Image) -> int:
    # The PNG class would decode the whole picture to look for EXIF data behind it.
    code = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
    return code if code in range(1, 9) else 1


def _decode(header: Image.Image, data: bytes) -> np.ndarray:
    """Grey or RGB, perhaps with alpha."""
    if header.format == "PNG":
        return imagecodecs.png_decode(data)  # Pillow would cut 16-bit colour to 8 bits.
    if header.format == "JPEG":
        try:  # Pillow would fill the rest of a damaged JPEG with grey, as long as the file has an end marker.
            pixels = simplejpeg.decode_jpeg(data, "GRAY" if header.mode == "L" else "RGB", strict=True)
            return pixels[..., 0] if header.mode == "L" else pixels
        except ValueError as error:
            if _JPEG_DAMAGE.search(str(error)):
                raise
    if header.format == "BMP" and header.mode in ("L", "RGB") and header.info["compression"] == 0:
        with suppress(imagecodecs.BmpError):  # Pillow knows more variants, but holds the picture four times over.
            return imagecodecs.bmp_decode(data)
    mode = {"1": "L", "L": "L", "RGBA": "RGBA"}.get(header.mode, "RGB")
    return np.array(header if header.mode == mode else header.convert(mode))
