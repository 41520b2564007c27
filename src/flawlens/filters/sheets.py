"""The sheet filter at one scale: its response everywhere, or the middle surfaces of dark sheets."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from flawlens.compiling import kernel
from flawlens.filters.hessian import advance, eigenvalues, hessian_at, normal_of, ridges_of_plane, sheetness_of_plane
from flawlens.filters.smoothing import Scale, as_volume, copy_rows, new_scratch, plane_layout, scale_of

SLAB_PEAK = 0.484  # The response to a slab of unit contrast at its best scale, which is half its width.
RIDGES_PER_BATCH = 2**16


class Ridges(NamedTuple):
    """Voxels near the middle surface of a dark sheet, with its unit normal (in space, not in voxels) and response."""

    places: np.ndarray
    normals: np.ndarray
    responses: np.ndarray


def sheet_response(
    image: np.ndarray, sigma: float, spacing: Sequence[float] | None = None, *, threads: int = 1
) -> np.ndarray:
    """Sato's measure of dark sheets (of dark lines, in a slice), in grey values.

    `sigma` is in units of the voxel's shortest side. A voxel's response depends on the image within 3 `sigma` + 1.5.
    """
    volume, scale = as_volume(image), scale_of(sigma, spacing or (1,) * image.ndim)
    out = np.empty_like(volume)
    cuts = np.linspace(0, len(volume), threads + 1).astype(int)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda start, stop: _respond(volume, start, stop, scale, out), cuts[:-1], cuts[1:]))
    return out.reshape(image.shape)


def find_ridges(volume: np.ndarray, scale: Scale, least: float, flatness: float) -> Iterator[Ridges]:
    """In batches of bounded size. A voxel must respond with more than `least`."""
    least_sigma = float(scale.sigmas[scale.sigmas > 0].min())
    # In sigmas: wide enough that a sheet cannot pass between two voxels.
    band = max(0.5, 1 / scale.sigmas.max(), 0.5 / least_sigma)
    # Differences across voxels that are thicker than the scale make a tilted sheet look curved.
    flatness *= min(1, least_sigma) ** 0.5
    room, z = RIDGES_PER_BATCH + 4 * volume[0].size, 0
    while z < len(volume):
        batch = Ridges(np.empty((room, 3), np.int32), np.empty((room, 3), np.float32), np.empty(room, np.float32))
        z, count = _collect(volume, z, scale, np.array([least, band, flatness], np.float32), batch)
        yield Ridges(*(column[:count] for column in batch))


@kernel
def _respond(volume: np.ndarray, start: int, stop: int, scale: Scale, out: np.ndarray) -> None:
    length, width, first = plane_layout(volume, scale)
    scratch, ring = new_scratch(volume, scale), np.empty(3 * length, np.float32)
    plane, sigmas = np.empty(length - 2 * first, np.float32), (scale.sigmas[0], scale.sigmas[1], scale.sigmas[2])
    for z in range(start, stop):
        sheetness_of_plane(ring, advance(volume, z, start, scale, scratch, ring), sigmas, plane)
        copy_rows(plane, 0, width, out[z])


@kernel
def _collect(volume: np.ndarray, start: int, scale: Scale, limits: np.ndarray, out: Ridges) -> tuple[int, int]:
    """Sweeps from plane `start` while `out` has room for a plane. Returns the next plane and the number found."""
    depth, rows, columns = volume.shape
    length, width, first = plane_layout(volume, scale)
    scratch, ring = new_scratch(volume, scale), np.empty(3 * length, np.float32)
    plane, sigmas = np.empty(length - 2 * first, np.float32), (scale.sigmas[0], scale.sigmas[1], scale.sigmas[2])
    places, normals, responses = out
    least, band, flatness = limits[0], limits[1], limits[2]
    z, count = start, 0
    while z < depth and count + rows * columns <= len(places):
        stencil = advance(volume, z, start, scale, scratch, ring)
        ridges_of_plane(ring, stencil, sigmas, band, flatness, plane)
        for y in range(rows):
            for x in range(columns):
                i = np.uint64(y * width + x)
                if plane[i] > least:
                    hessian = hessian_at(ring, stencil, i, sigmas)
                    normal = normal_of(hessian, eigenvalues(hessian)[2])
                    places[count, 0], places[count, 1], places[count, 2] = z, y, x
                    normals[count, 0], normals[count, 1], normals[count, 2] = normal
                    responses[count] = plane[i]
                    count += 1
        z += 1
    return z, count
