"""PNG, JPEG and BMP. Pillow reads the header; the decoder that keeps full depth and notices damage reads the pixels."""

from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin

from flawlens.formats import scale
from flawlens.formats.arrays import orientation_notes, plain_colours, split_alpha, swaps_axes, upright
from flawlens.formats.guards import FileProblem, check_size
from flawlens.formats.stored import Painting, Stored

# Image.open would apply Pillow's process-wide size limit, which ordinary scans exceed.
_OPENERS = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


def read(path: Path) -> Stored:
    data = path.read_bytes()
    header = _open(data)
    orientation = _orientation(header)
    pixels, channels = plain_colours(_decode(header, data))
    pixels = upright(pixels, orientation)
    dpi = header.info.get("dpi", (0, 0))[:: 1 if swaps_axes(orientation) else -1]
    stated = scale.from_stamp(header.info.get(scale.STAMP_KEY), pixels.shape[:2]) or scale.from_dpi(dpi)
    return Stored(pixels, channels, stated, notes=orientation_notes(orientation))


def read_painting(path: Path) -> Painting:
    data = path.read_bytes()
    header = _open(data)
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
    return _orientation(_open(path.read_bytes()))


def _open(data: bytes) -> Image.Image:
    header = _OPENERS[data[:2]](BytesIO(data))
    check_size((header.height, header.width))
    if getattr(header, "n_frames", 1) > 1:
        raise FileProblem("is an animation. Save its frames as single images, or as a TIFF stack.")
    return header


def _orientation(header: Image.Image) -> int:
    # The PNG class would decode the whole picture to look for EXIF data behind it.
    code = Image.Image.getexif(header).get(ExifTags.Base.Orientation)
    return code if code in range(1, 9) else 1


def _decode(header: Image.Image, data: bytes) -> np.ndarray:
    """Grey or RGB, perhaps with alpha."""
    if header.format == "PNG":
        return imagecodecs.png_decode(data)  # Pillow would cut 16-bit colour to 8 bits.
    if header.format == "JPEG":
        return _decode_jpeg(header, data)
    return np.array(header if header.mode in ("L", "RGB", "RGBA") else header.convert("RGB"))


def _decode_jpeg(header: Image.Image, data: bytes) -> np.ndarray:
    """Other decoders fill what is missing from a damaged JPEG with grey, and say nothing."""
    grey = header.mode == "L"
    pixels = simplejpeg.decode_jpeg(data, "GRAY" if grey else "RGB", strict=True)
    return pixels[..., 0] if grey else pixels
