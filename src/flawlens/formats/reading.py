"""From a path or an array to a Scan."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flawlens.errors import ImageError, UsageError
from flawlens.formats import discovery, registry
from flawlens.formats.arrays import from_array
from flawlens.formats.guards import blaming
from flawlens.formats.raw import RawLayout
from flawlens.formats.scale import Scale
from flawlens.formats.stack import read_stack
from flawlens.formats.stored import Stored
from flawlens.scan import Scan
from flawlens.units import parse_spacing


def read(
    source: str | Path | np.ndarray | Scan,
    *,
    spacing: str | float | Sequence[float] | None = None,
    stack: bool = False,
    magnification: float | None = None,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | np.dtype | type | None = None,
) -> Scan:
    """Read an image or volume at full depth. An image is decoded at once; a volume as it is sliced.

    Parameters
    ----------
    source
        A file, a Zarr store, a folder that holds a DICOM series, or an array on axes (z,) y, x (, channel).
    spacing
        The pixel size, which overrides the file's: text with a unit, or millimetres; one value or one per axis.
    stack
        Take a folder of numbered slices, or any array of three axes, as a volume.
    magnification
        Of a radiograph. The detector pitch, from `spacing` or else the file, is divided by it.
    raw_shape, raw_dtype
        The layout of a raw file that has no header.

    Raises
    ------
    ImageError
        The file cannot be read. Slicing a volume may raise it too.
    UsageError
        An option is wrong.
    """
    if magnification is not None and not 0 < magnification < math.inf:
        raise UsageError(f"The magnification must be above zero, not {magnification}.")
    if isinstance(source, Scan):
        return _scaled(source, Scale(source.spacing), spacing, magnification)
    path = Path(source) if isinstance(source, str | Path) else None
    with blaming(path or "The array"):
        if path is None:
            stored = from_array(np.asarray(source), "The array", stack=stack)
        else:
            stored = _read_path(path, stack, RawLayout.parse(raw_shape, raw_dtype))
    scan = Scan(stored.pixels, stored.channels, None, path, stored.bits, stored.databar_rows, stored.notes)
    return _scaled(scan, stored.scale, spacing, magnification)


def _read_path(path: Path, stack: bool, layout: RawLayout | None) -> Stored:
    if not path.is_dir():
        return _read_file(path, stack, layout)
    if discovery.is_zarr(path):
        return registry.ZARR.module.read(path, stack=stack)
    files = discovery.images_in(path)
    if series := discovery.dicom_series(files):
        from flawlens.formats.dicom_series import read_series

        return read_series(path, series, list(filter(discovery.is_dicom, files)))
    if not stack:
        raise UsageError(f"{path} is a folder. Name one image in it, or give --stack to read its slices as a volume.")
    return read_stack(path, files, lambda file: _read_file(file, False, layout))


def _read_file(path: Path, stack: bool, layout: RawLayout | None) -> Stored:
    if layout and path.suffix.lower() not in registry.BY_SUFFIX.keys() - registry.RAW.suffixes:
        return layout.read(path)
    format_ = registry.identify(path)
    return format_.module.read(path, stack=stack) if format_.is_bare_array else format_.module.read(path)


def _scaled(
    scan: Scan, stated: Scale, spacing: str | float | Sequence[float] | None, magnification: float | None
) -> Scan:
    if spacing is None and magnification is None:
        return replace(scan, spacing=stated.spacing, notes=(*scan.notes, stated.note) if stated.note else scan.notes)
    sizes = stated.pitch or stated.spacing if spacing is None else parse_spacing(spacing, len(scan.grid))
    if sizes is None:
        raise ImageError(f"{scan.name} states no detector pitch for the magnification. Give the pitch with --spacing.")
    return replace(scan, spacing=tuple(size / (magnification or 1) for size in sizes))
