"""TIFF images and volumes, with the BigTIFF, ImageJ, OME and SEM flavours."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from flawlens.formats import sem, tiff_scale
from flawlens.formats.arrays import (
    as_numbers,
    each_window,
    inverted,
    is_grey,
    is_read_at_once,
    orientation_notes,
    plain_colours,
    split_alpha,
    swaps_axes,
    upright,
)
from flawlens.formats.guards import FileProblem
from flawlens.formats.stored import Painting, Stored
from flawlens.formats.tiff_pages import TiffPixels, open_tiff, read_pixels
from flawlens.scan import Pixels

_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def read(path: Path) -> Stored:
    with open_tiff(path) as tiff:
        stored = read_pixels(tiff, path)
        page = stored.page
        databar_rows = 0 if stored.is_volume else sem.databar_rows(tiff, stored.samples)
        image = _interpret(stored, path, databar_rows)
        orientation = 1 if stored.is_volume else _orientation(page)
        image = replace(image, pixels=upright(image.pixels, orientation))  # type: ignore[arg-type]
        scale = tiff_scale.read_scale(tiff, stored, swapped=swaps_axes(orientation))
        notes = image.notes + orientation_notes(orientation)
        if databar_rows:
            notes += (f"The last {databar_rows} rows are the microscope's data bar and are not inspected.",)
        return replace(image, scale=scale, bits=_bits(tiff, page), databar_rows=databar_rows, notes=notes)


def read_painting(path: Path) -> Painting:
    with open_tiff(path) as tiff:
        stored = read_pixels(tiff, path)
        page = stored.page
        orientation = 1 if stored.is_volume else _orientation(page)
        values = upright(np.asarray(as_numbers(stored.samples, path)[...]), orientation)
        values, opaque = (values[..., 0], None) if values.shape[-1] == 1 else split_alpha(values)
        palette = _palette(page) if page.photometric == PHOTOMETRIC.PALETTE else None
        if palette is not None and page.bitspersample == 1:
            values = values // 255
        return Painting(values, palette, opaque, page.compression in _JPEG, orientation)


def read_orientation(path: Path) -> int:
    with open_tiff(path) as tiff:
        return _orientation(tiff.pages.first)


def read_grid(path: Path) -> tuple[int, int]:
    with open_tiff(path) as tiff:
        page = tiff.pages.first
        height, width = page.imagelength, page.imagewidth
        return (width, height) if swaps_axes(_orientation(page)) else (height, width)


def _interpret(stored: TiffPixels, path: Path, databar_rows: int) -> Stored:
    """From samples to brightness or RGB."""
    page, samples = stored.page, as_numbers(stored.samples, path)
    kind, count = page.photometric, samples.shape[-1]
    if kind == PHOTOMETRIC.PALETTE:
        return _through_palette(samples, _palette(page), path, databar_rows)
    if kind == PHOTOMETRIC.SEPARATED and count >= 4 and samples.dtype.kind == "u":
        samples, kind = each_window(samples, path, _inks_to_rgb), PHOTOMETRIC.RGB
    if kind not in _COLOUR + _GREY or (kind == PHOTOMETRIC.YCBCR and page.compression not in _JPEG):
        raise FileProblem(f"stores its colours as {getattr(kind, 'name', kind)}. Save it as grey or RGB.")
    if kind in _COLOUR and is_read_at_once(samples.shape[:-1]):
        return Stored(*plain_colours(samples[...]))
    alphas = sum(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples)
    channels = 3 if kind in _COLOUR else count - alphas
    bits = 8 if page.bitspersample == 1 else page.bitspersample

    def brightness(values: np.ndarray) -> np.ndarray:
        values = values[..., 0] if channels == 1 else values[..., :channels]
        return inverted(values, bits) if kind == PHOTOMETRIC.MINISWHITE else values

    notes = ("Inverted, since the file stores white as zero.",) if kind == PHOTOMETRIC.MINISWHITE else ()
    return Stored(each_window(samples, path, brightness), channels, notes=notes)


def _through_palette(indices: Pixels, palette: np.ndarray, path: Path, databar_rows: int) -> Stored:
    if not is_read_at_once(indices.shape[:-1]) and len(indices.shape) == 3 and not is_grey(palette[None]):
        return Stored(each_window(indices, path, lambda values: palette.take(values[..., 0], axis=0, mode="clip")), 3)
    if is_read_at_once(indices.shape[:-1]):
        colours = palette.take(indices[..., 0], axis=0, mode="clip")
        if databar_rows and is_grey(colours[:-databar_rows]):  # A coloured scale bar makes no colour image.
            colours = colours[..., 0].copy()
        return Stored(*plain_colours(colours))
    if is_grey(palette[None]):
        return Stored(each_window(indices, path, lambda values: palette[:, 0].take(values[..., 0], mode="clip")))
    note = "The colour table of a volume is taken as a display setting; the stored values are used."
    return Stored(each_window(indices, path, lambda values: values[..., 0]), notes=(note,))


def _palette(page: TiffPage) -> np.ndarray:
    colours = np.asarray(page.colormap).T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)  # Some writers ignore the 16 bits.


def _inks_to_rgb(cmyk: np.ndarray) -> np.ndarray:
    white = np.iinfo(cmyk.dtype).max
    return ((white - cmyk[..., :3]) * (1 - cmyk[..., 3:4] / np.float32(white))).round().astype(cmyk.dtype)


def _orientation(page: TiffPage) -> int:
    code = page.tags.valueof("Orientation")
    return int(code) if code in range(1, 9) else 1


def _bits(tiff: TiffFile, page: TiffPage) -> int | None:
    if page.photometric == PHOTOMETRIC.PALETTE or page.dtype is None or page.dtype.kind not in "ui":
        return None
    stated = int(tiff_scale.ome_pixels(tiff).get("SignificantBits", page.bitspersample))
    return stated if stated < 8 * page.dtype.itemsize else None
