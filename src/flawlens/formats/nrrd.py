"""NRRD, with the header attached (.nrrd) or apart (.nhdr)."""

import math
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from flawlens.formats import scale
from flawlens.formats.arrays import as_numbers, from_samples
from flawlens.formats.guards import MAX_VOXELS_AT_ONCE, FileProblem, check_size, data_file
from flawlens.formats.lazy import at_once, mapped
from flawlens.formats.scale import Scale
from flawlens.formats.stored import Stored
from flawlens.scan import Pixels
from flawlens.units import to_millimetres

_SPATIAL_KINDS = ("domain", "space", "time", "???", "none")
_SPELLINGS = {"datafile": "data file", "byteskip": "byte skip", "lineskip": "line skip"}


def read(path: Path) -> Stored:
    with path.open("rb") as file:
        # Given bytes, pynrrd would drop the umlauts from a file name and the µ from a unit.
        fields = nrrd.read_header(line.decode(errors="replace") for line in file)
        header = {_SPELLINGS.get(field, field): value for field, value in fields.items()}
        data_path, offset = path, file.tell()
    if "data file" in header:
        data_path, offset = data_file(path, header.pop("data file")), 0
    # NRRD lists its fastest axis first.
    shape, dtype = tuple(map(int, header["sizes"][::-1])), _determine_datatype(header)
    kinds = header.get("kinds", ["domain"] * len(shape))[::-1]
    spatial = [axis for axis, kind in enumerate(kinds) if kind.lower() in _SPATIAL_KINDS]
    colour = [axis for axis in range(len(shape)) if axis not in spatial]
    if len(spatial) not in (2, 3) or len(colour) > 1:
        raise FileProblem(f"has the axes {shape}, which are no image or volume. Save each volume as its own file.")
    grid, channels = [shape[axis] for axis in spatial], shape[colour[0]] if colour else 1

    def arranged(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, colour[0], -1) if colour else values[..., None]

    def decode() -> np.ndarray:
        with data_path.open("rb") as file:
            file.seek(offset)
            return arranged(nrrd.read_data(header, file, index_order="C"))

    samples: Pixels
    if header["encoding"] == "raw" and not header.get("line skip"):
        check_size(grid, channels)
        skip = header.get("byte skip", 0)  # -1 says that the data are the end of the file.
        start = max(data_path.stat().st_size - math.prod(shape) * dtype.itemsize, offset) if skip < 0 else offset + skip
        samples = arranged(mapped(data_path, shape, dtype, start))
    else:
        check_size(grid, channels, max_voxels=MAX_VOXELS_AT_ONCE)
        samples = at_once(path, (*grid, channels), dtype, decode)
    return from_samples(as_numbers(samples, path), path, _scale(header, spatial))


def _scale(header: dict[str, Any], spatial: list[int]) -> Scale:
    if "space directions" in header:
        directions = [header["space directions"][::-1][axis] for axis in spatial]
        sizes, units = [math.hypot(*direction) for direction in directions], header.get("space units", [""])[:1] * 3
    elif "spacings" in header:
        sizes = [abs(header["spacings"][::-1][axis]) for axis in spatial]
        units = [header["units"][::-1][axis] for axis in spatial] if "units" in header else [""]
    else:
        return Scale()
    if not any(units):
        return scale.from_unitless(sizes)
    return scale.from_lengths([to_millimetres(size, unit) for size, unit in zip(sizes, units, strict=False)])
