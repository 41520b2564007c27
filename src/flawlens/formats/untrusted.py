"""Check, before anything is decoded, that a file from a stranger stands alone and unpacks to a modest size."""

import math
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.errors import ImageError
from flawlens.formats import registry
from flawlens.formats.guards import FileProblem, blaming

MOST_SLICES = 10_000
MOST_BYTES_PER_PIXEL = 4
"""Of a DICOM file that is deflated as a whole, so that its header cannot be seen before."""
_JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JPEG_MARKER = re.compile(rb"\xff+(.)", re.DOTALL)
_JPEG_2000_START = b"\xff\x4f\xff\x51"
# The decoders of these stop at the size that the TIFF header states. JPEG states a size of its own.
_BOUNDED_TIFF = re.compile("NONE|LZW|(ADOBE_)?DEFLATE|PACKBITS|ZSTD|CCITT.*")


class TooLarge(ImageError):
    """The file unpacks to more than is allowed."""


class NotTaken(ImageError):
    """The file is of a kind that may name other files, or whose size cannot be told beforehand."""


def require_harmless(path: Path, most_pixels: int) -> None:
    with blaming(path):
        format_ = registry.identify(path)
        if format_.module_name == "photo":
            slices, pixels = 1, math.prod(format_.module.read_grid(path))
        elif format_.module_name == "tiff":
            slices, pixels = _tiff_size(path)
        elif format_ is registry.DICOM:
            slices, pixels = _dicom_size(path, most_pixels)
        elif format_.module_name == "npy":
            shape = np.load(path, mmap_mode="r").shape
            slices, pixels = 1, math.prod(shape[:-1] if len(shape) > 2 and shape[-1] <= 4 else shape)
        else:
            raise NotTaken(
                f"{path} is a {format_.name} file, which may point to other files. "
                "Send it as PNG, JPEG, BMP, TIFF, DICOM or NumPy."
            )
    if slices > MOST_SLICES:
        raise TooLarge(f"{path} has more than {MOST_SLICES:,} slices. Use `flawlens inspect` for it.")
    if pixels > most_pixels:
        raise _too_large(path, f"{pixels:,}", most_pixels)


def _too_large(path: Path, pixels: str, most_pixels: int) -> TooLarge:
    return TooLarge(
        f"{path} unpacks to {pixels} pixels, above the limit of {most_pixels:,}. "
        "Use `flawlens inspect` for it, or raise --max-pixels."
    )


def _tiff_size(path: Path) -> tuple[int, int]:
    from tifffile import COMPRESSION

    from flawlens.formats.tiff_pages import open_tiff

    slices = pixels = 0
    with open_tiff(path) as tiff:
        pages: list[Any] = list(tiff.pages[: MOST_SLICES + 1])  # type: ignore[arg-type]
        for page in pages:
            compression = COMPRESSION(page.keyframe.compression).name
            if compression == "JPEG":
                segments: Any = tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts)
                packed = sum(_coded_pixels(data) for data, _ in segments if data)
            elif _BOUNDED_TIFF.fullmatch(compression):
                packed = 0
            else:
                raise NotTaken(f"{path} is compressed as {compression}. Send it with LZW, Deflate, JPEG or none.")
            stored = page.keyframe
            tiles = math.prod(stored.chunks) * math.prod(stored.chunked) if stored.is_tiled else 0
            pixels += max(packed, max(stored.size, tiles) // min(stored.samplesperpixel, 4))
        if len(pages) <= MOST_SLICES:
            # A description may promise more than the pages hold.
            series = tiff.series[0]
            slices = len(series)
            pixels = max(pixels, series.size // min(series.keyframe.samplesperpixel, 4))
    return max(slices, len(pages)), pixels


def _dicom_size(path: Path, most_pixels: int) -> tuple[int, int]:
    import pydicom
    from pydicom.encaps import generate_frames
    from pydicom.filereader import read_dataset, read_preamble

    from flawlens.formats.dicom_codecs import SYNTAXES

    with path.open("rb") as file:
        read_preamble(file, force=True)
        meta = read_dataset(file, is_implicit_VR=False, is_little_endian=True, stop_when=lambda tag, *_: tag.group != 2)
        syntax = meta.get("TransferSyntaxUID")
        if syntax == pydicom.uid.DeflatedExplicitVRLittleEndian:
            inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
            while (packed := file.read(2**14)) and not inflater.eof:
                if (size := size + len(inflater.decompress(packed))) > MOST_BYTES_PER_PIXEL * most_pixels + 2**20:
                    raise _too_large(path, "too many", most_pixels)
    header = pydicom.dcmread(path, defer_size=4096, force=True)
    count = int(header.get("NumberOfFrames") or 1)
    pixels = count * header.get("Rows", 0) * header.get("Columns", 0)
    if syntax in SYNTAXES and "PixelData" in header:
        pixels = max(pixels, sum(map(_coded_pixels, generate_frames(header.PixelData, number_of_frames=count))))
    return count, pixels


def _coded_pixels(data: bytes) -> int:
    """What a JPEG, JPEG-LS or JPEG 2000 stream says of itself, which a decoder believes over the file around it."""
    if not data.startswith(b"\xff\xd8"):
        sizes = (struct.unpack_from(">II24xH", data, found.end() + 4) for found in re.finditer(_JPEG_2000_START, data))
        return max(width * height * math.ceil(channels / 4) for width, height, channels in sizes)
    at = 2
    while marker := _JPEG_MARKER.match(data, at):
        if marker[1][0] in _JPEG_FRAME_MARKERS:
            height, width, channels = struct.unpack_from(">HHB", data, marker.end() + 3)
            return (height or 2**16) * (width or 2**16) * math.ceil(channels / 4)
        if marker[1][0] not in (*range(0xE0, 0xF0), 0xC4, 0xCC, 0xDB, 0xDD, 0xF8, 0xFE):
            break
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    raise FileProblem("holds a damaged JPEG stream. Export it again.")
