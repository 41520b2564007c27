"""Create OME-Zarr images. Version 0.4, on Zarr's format 2, is what the most viewers read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from flawlens.units import Spacing

CHUNK_SIDES = {2: 1024, 3: 128}
_COMPRESSOR: Any = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1}


def create_ome_zarr(
    path: Path, grids: Sequence[tuple[int, ...]], dtype: np.dtype, spacing: Spacing | None
) -> list[Any]:
    """An empty array for each level of a pyramid. Each of `grids` is half the one before, on every axis."""
    names = "zyx"[-len(grids[0]) :]
    sizes = spacing or (1.0,) * len(names)
    levels = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [size * 2**level for size in sizes]},
                # Coordinates are those of pixel centres, which move as pixels merge.
                {"type": "translation", "translation": [size * (2**level - 1) / 2 for size in sizes]},
            ],
        }
        for level in range(len(grids))
    ]
    axes = [{"name": name, "type": "space"} | ({"unit": "millimeter"} if spacing else {}) for name in names]
    image = {"version": "0.4", "name": path.stem, "type": "maximum", "axes": axes, "datasets": levels}
    store = zarr.storage.LocalStore(path.absolute())
    group = zarr.create_group(store, zarr_format=2, overwrite=True, attributes={"multiscales": [image]})
    return [
        group.create_array(
            str(level),
            shape=grid,
            chunks=tuple(min(length, CHUNK_SIDES[len(grid)]) for length in grid),
            dtype=dtype,
            fill_value=0,
            compressors=_COMPRESSOR,
            chunk_key_encoding={"name": "v2", "separator": "/"},
            # The caller leaves out chunks of zeros, and is much quicker at it.
            config={"write_empty_chunks": True},
        )
        for level, grid in enumerate(grids)
    ]
