"""Zarr arrays, and OME-Zarr images at their finest level."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from flawlens.blocks import Window
from flawlens.formats import scale
from flawlens.formats.arrays import as_numbers, from_array, from_samples
from flawlens.formats.guards import MAX_VOXELS_AT_ONCE, FileProblem, check_size
from flawlens.formats.lazy import LazyPixels, native
from flawlens.formats.stored import Stored
from flawlens.units import to_millimetres

# A store names its own codecs, and one of those that Zarr offers would unpickle the chunks.
_UNSAFE_CODEC = "pickle"


def read(path: Path, *, stack: bool) -> Stored:
    if not path.is_dir():
        raise FileProblem("is a file, but a Zarr store is a folder. Unpack it.")
    node: Any = zarr.open(store=zarr.storage.LocalStore(path, read_only=True), mode="r")
    while isinstance(node, zarr.Group):
        attributes: Any = node.attrs
        if multiscales := attributes.get("ome", attributes).get("multiscales"):
            return _read_ome(node, multiscales[0], path)
        members = sorted(name for name in node if name != "OME")
        if len(members) != 1:
            raise FileProblem(f"holds {len(members)} arrays or groups ({', '.join(members[:5])}). Name one inside it.")
        node = node[members[0]]
    return from_array(_checked(node), path, stack=stack)


def _read_ome(group: Any, image: dict[str, Any], path: Path) -> Stored:
    level = image["datasets"][0]
    array = _checked(group[level["path"]])
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    names = [axis["name"].lower() for axis in axes]
    kept = [at for at, name in enumerate(names) if array.shape[at] > 1 or name in ("y", "x")]
    colour = [at for at in kept if names[at] == "c" or axes[at].get("type") == "channel"]
    depth = [at for at in kept if at not in colour and names[at] not in ("y", "x")]
    if len(depth) > 1 or len(colour) > 1 or not {"y", "x"} <= set(names):
        raise FileProblem(f"has the axes {', '.join(names)} {array.shape}. Save each volume as its own store.")
    spatial = [*depth, names.index("y"), names.index("x")]
    order = spatial + colour
    shape = (*(array.shape[at] for at in spatial), array.shape[colour[0]] if colour else 1)
    check_size(shape[:-1], shape[-1])

    def read_window(window: Window) -> np.ndarray:
        values = array[tuple(window[order.index(at)] if at in order else 0 for at in range(len(axes)))]
        values = values.transpose([kept.index(at) for at in order])
        return values if colour else values[..., None]

    steps = [*level.get("coordinateTransformations", ()), *image.get("coordinateTransformations", ())]
    scales = [step["scale"] for step in steps if "scale" in step] or [[0] * len(axes)]
    sizes = [to_millimetres(math.prod(sizes[at] for sizes in scales), axes[at].get("unit") or "") for at in spatial]
    samples = as_numbers(LazyPixels(path, shape, native(array.dtype), read_window), path)
    return from_samples(samples, path, scale.from_lengths(sizes))


def _checked(array: Any) -> Any:
    codecs = (*array.filters, *array.compressors, array.serializer)
    if _UNSAFE_CODEC in repr(codecs).lower():
        raise FileProblem("stores pickled Python objects, which could run code. Save it with an ordinary compressor.")
    if math.prod(array.chunks) > MAX_VOXELS_AT_ONCE:
        raise FileProblem(f"has chunks above the limit of {MAX_VOXELS_AT_ONCE:,} values. Save it in smaller chunks.")
    return array
