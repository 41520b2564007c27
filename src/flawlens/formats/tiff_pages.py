"""Which pages of a TIFF file make the image, and how they are laid out."""

import math
import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries, TiffTag

from flawlens.formats.arrays import is_read_at_once
from flawlens.formats.guards import MAX_VOXELS_AT_ONCE, FileProblem, check_complete, check_size
from flawlens.formats.lazy import at_once, by_slice, mapped
from flawlens.formats.tiff_segments import by_segment, has_small_segments
from flawlens.scan import Pixels

_PREVIEW_SHRINK = 4
"""A further picture with at most a quarter of the pixels is a preview."""


@dataclass(frozen=True, eq=False)
class TiffPixels:
    """`samples` lie on axes (z,) y, x, sample. `depth_axis` is the file's letter for z, such as T for time."""

    samples: Pixels
    page: TiffPage
    depth_axis: str

    @property
    def is_volume(self) -> bool:
        return bool(self.depth_axis)


def open_tiff(path: Path) -> TiffFile:
    # An OME header may name other files anywhere on the disk; only this one is read.
    tiff = TiffFile(path, _multifile=False)
    if not tiff.pages:
        tiff.close()
        raise FileProblem("is incomplete: its header is missing. Copy or export it again.")
    return tiff


def read_pixels(tiff: TiffFile, path: Path) -> TiffPixels:
    first = tiff.pages.first
    _check_tags(tiff, first)
    check_size((first.imagelength, first.imagewidth), first.samplesperpixel)
    parts = _main_series(tiff)
    series, page = parts[0], parts[0].keyframe
    sizes = [("Q", len(parts)), *zip(series.axes, series.shape, strict=True)]
    axes = "".join(axis for axis, size in sizes if size > 1 or axis in "YX")
    shape = tuple(size for axis, size in sizes if size > 1 or axis in "YX")
    if tiff.is_imagej and axes == "CYX" and shape[0] > 4:
        axes = "ZYX"  # Scripts that save a volume for ImageJ without naming its axes get its slices called channels.
    depth = [at for at, axis in enumerate(axes) if axis not in "YXSC"]
    colour = [at for at, axis in enumerate(axes) if axis in "SC"]
    if len(depth) > 1 or len(colour) > 1:
        raise FileProblem(f"has the axes {axes} {shape}, more than one volume has. Save each volume as its own file.")
    order = [*depth, axes.index("Y"), axes.index("X"), *colour]
    final_shape = (*(shape[at] for at in order), *(() if colour else (1,)))
    check_size(final_shape[:-1], final_shape[-1])

    def arranged(pixels: np.ndarray, depth_size: int | None = None) -> np.ndarray:
        part_shape = [depth_size or size if at in depth else size for at, size in enumerate(shape)]
        pixels = pixels.reshape(part_shape).transpose(order)
        return pixels if colour else pixels[..., None]

    depth_axis = axes[depth[0]] if depth else ""
    is_ordinary = is_read_at_once(final_shape[:-1])
    if not is_ordinary and len(parts) == 1 and series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(tiff.byteorder)
        return TiffPixels(arranged(mapped(path, shape, dtype, series.dataoffset)), page, depth_axis)
    pages = _complete_pages(parts, path)
    if is_ordinary:
        return TiffPixels(arranged(series.asarray()), page, "")
    if not depth and len(pages) == 1 and has_small_segments(page):
        return TiffPixels(by_segment(path, page), page, "")
    decode = _PageDecoder(tiff)
    outer_shape = shape[: len(shape) - sum(size > 1 for size in page.shape)]
    samples: Pixels
    if depth and depth[0] < len(outer_shape) and math.prod(outer_shape) == len(pages):
        numbers = np.moveaxis(np.arange(len(pages)).reshape(outer_shape), depth[0], 0).reshape(final_shape[0], -1)
        samples = by_slice(path, final_shape, series.dtype, lambda z: arranged(decode(pages, numbers[z]), 1)[0])
    else:
        check_size(final_shape[:-1], final_shape[-1], max_voxels=MAX_VOXELS_AT_ONCE)
        samples = at_once(path, final_shape, series.dtype, lambda: arranged(decode(pages, range(len(pages)))))
    return TiffPixels(samples, page, depth_axis)


class _PageDecoder:
    """Opens the file only while it reads, since Windows cannot move or delete an open file."""

    def __init__(self, tiff: TiffFile) -> None:
        self._file, self._lock = tiff.filehandle, threading.Lock()

    def __call__(self, pages: Sequence[Any], numbers: Any) -> np.ndarray:
        with self._lock:
            was_closed = self._file.closed
            self._file.open()
            try:
                planes = [pages[number].asarray() for number in numbers]
            finally:
                if was_closed:
                    self._file.close()
        return planes[0] if len(planes) == 1 else np.stack(planes)


def _main_series(tiff: TiffFile) -> list[TiffPageSeries]:
    """The series that is the image; several when a program appended a stack page by page."""
    _check_page_chain(tiff)
    areas = [series.keyframe.imagelength * series.keyframe.imagewidth for series in tiff.series]
    parts = [
        series
        for series, area in zip(tiff.series, areas, strict=True)
        if area == max(areas) or not (series.keyframe.is_reduced or area * _PREVIEW_SHRINK <= max(areas))
    ]
    is_stack = not tiff.is_ome and all(len(part) == 1 and part.shape == parts[0].shape for part in parts)
    if len(parts) > 1 and not (is_stack and len({part.dtype for part in parts}) == 1):
        found = ", ".join(f"{part.shape} {part.dtype}" for part in parts[:3])
        raise FileProblem(f"holds {len(parts)} separate images ({found}). Save each as its own file.")
    return parts


def _check_tags(tiff: TiffFile, page: TiffPage) -> None:
    """tifffile drops a tag whose value was cut off, and with an OME or SEM header go the channels and pixel size."""
    layout, file = tiff.tiff, tiff.filehandle
    file.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    if count == len(page.tags):
        return
    for number in range(count):
        tag = TiffTag.fromfile(tiff, offset=page.offset + layout.tagnosize + number * layout.tagsize, validate=False)
        if tag.valueoffset and tag.valueoffset + tag.valuebytecount > file.size:
            raise FileProblem(f"is incomplete: its {tag.name} header is cut off. Copy or export it again.")


def _check_page_chain(tiff: TiffFile) -> None:
    """tifffile takes a stack that was cut short for a shorter stack, so look for the mark that ends the last page."""
    file, size = tiff.filehandle, tiff.tiff.offsetsize
    file.seek(tiff.pages.next_page_offset or 0)
    cut_short = file.read(size) != bytes(size)
    promised = (tiff.imagej_metadata or {}).get("images", 1)
    if cut_short or (promised > len(tiff.pages) and tiff.series[0].kind != "imagej"):
        raise FileProblem("is incomplete: its last pages are missing. Copy or export it again.")


def _complete_pages(parts: Sequence[TiffPageSeries], path: Path) -> list[Any]:
    pages: list[Any] = [page for part in parts for page in part.pages]
    if any(page is None or not len(page.dataoffsets) for page in pages):
        raise FileProblem("is incomplete: it lacks slices that its header lists. Export it again, as one file.")
    check_complete(path, max(max(map(sum, zip(p.dataoffsets, p.databytecounts, strict=True))) for p in pages))
    return pages
