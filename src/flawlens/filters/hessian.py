"""The Hessian of a smoothed image, and how much its eigenvalues look like those of a dark sheet."""

import numpy as np

from flawlens.compiling import inlined, kernel
from flawlens.filters.smoothing import Scale, plane_layout, smooth_plane

Hessian = tuple[np.float32, np.float32, np.float32, np.float32, np.float32, np.float32]  # zz, yy, xx, zy, zx, yx
Vector = tuple[np.float32, np.float32, np.float32]
Stencil = tuple[int, int, int, int]  # Where the planes before, at and after z start in the ring; the step to a next row

# Any plain number in a kernel would widen its arithmetic to double precision, and halve its speed.
ZERO, QUARTER, HALF, ONE, THIRD, SIXTH, ROOT_3, TINY = map(np.float32, [0, 0.25, 0.5, 1, 1 / 3, 1 / 6, 3**0.5, 1e-30])
# cos(acos(r) / 3) as a polynomial in sqrt(1 + r), within 2e-7: trigonometric functions would not be vectorised.
C6, C5, C4, C3, C2, C1, C0 = map(
    np.float32, [-0.000267936107, 0.00187794212, -0.00663463519, 0.0182250236, -0.0554115622, 0.408236413, 0.500000163]
)


@inlined
def _at(ring: np.ndarray, place: int, i: np.uint64) -> np.float32:
    return ring[np.uint64(place) + i]


@inlined
def hessian_at(ring: np.ndarray, stencil: Stencil, i: np.uint64, sigmas: Vector) -> Hessian:
    """Central differences, times the square of the scale."""
    before, here, after, row = stencil
    z, y, x = sigmas
    twice = _at(ring, here, i) + _at(ring, here, i)
    zz = _at(ring, before, i) + _at(ring, after, i) - twice
    yy = _at(ring, here - row, i) + _at(ring, here + row, i) - twice
    xx = _at(ring, here - 1, i) + _at(ring, here + 1, i) - twice
    zy = _twist(ring, before, after, row, i)
    zx = _twist(ring, before, after, 1, i)
    yx = _twist(ring, here - row, here + row, 1, i)
    return z * z * zz, y * y * yy, x * x * xx, QUARTER * z * y * zy, QUARTER * z * x * zx, QUARTER * y * x * yx


@inlined
def _twist(ring: np.ndarray, before: int, after: int, step: int, i: np.uint64) -> np.float32:
    rise_after = _at(ring, after + step, i) - _at(ring, after - step, i)
    return rise_after - (_at(ring, before + step, i) - _at(ring, before - step, i))


@inlined
def gradient_at(ring: np.ndarray, stencil: Stencil, i: np.uint64, sigmas: Vector) -> Vector:
    """Central differences, times the scale."""
    before, here, after, row = stencil
    return (
        HALF * sigmas[0] * (_at(ring, after, i) - _at(ring, before, i)),
        HALF * sigmas[1] * (_at(ring, here + row, i) - _at(ring, here - row, i)),
        HALF * sigmas[2] * (_at(ring, here + 1, i) - _at(ring, here - 1, i)),
    )


@inlined
def eigenvalues(hessian: Hessian) -> Vector:
    """In closed form, in rising order."""
    zz, yy, xx, zy, zx, yx = hessian
    mean = (zz + yy + xx) * THIRD
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = np.sqrt((zz * zz + yy * yy + xx * xx) * SIXTH + (zy * zy + zx * zx + yx * yx) * THIRD)
    determinant = zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    u = np.sqrt(max(ONE + HALF * determinant / (spread * spread * spread + TINY), ZERO))
    cosine = min(((((((C6 * u + C5) * u + C4) * u + C3) * u + C2) * u + C1) * u + C0), ONE)
    along, aside = spread * cosine, spread * ROOT_3 * np.sqrt(ONE - cosine * cosine)
    return mean - along - aside, mean - along + aside, mean + along + along


@inlined
def sheetness(values: Vector) -> np.float32:
    """Sato's measure: the largest eigenvalue, less the more the other two differ from zero."""
    low, middle, high = values
    measure = (high - max(low, -QUARTER * low)) * (high - max(middle, -QUARTER * middle)) / high
    return measure if high > max(-low, ZERO) else ZERO


@inlined
def normal_of(hessian: Hessian, largest: np.float32) -> Vector:
    """The unit eigenvector of the largest eigenvalue: the longest column of the adjugate of H - largest."""
    zz, yy, xx, zy, zx, yx = hessian
    zz, yy, xx = zz - largest, yy - largest, xx - largest
    a, b, c = yy * xx - yx * yx, zz * xx - zx * zx, zz * yy - zy * zy
    ab, ac, bc = zx * yx - zy * xx, zy * yx - zx * yy, zy * zx - zz * yx
    z, y, x = (a, ab, ac) if a >= max(b, c) else ((ab, b, bc) if b >= c else (ac, bc, c))
    shrink = ONE / (np.sqrt(z * z + y * y + x * x) + TINY)
    return z * shrink, y * shrink, x * shrink


@kernel
def advance(volume: np.ndarray, z: int, start: int, scale: Scale, scratch: np.ndarray, ring: np.ndarray) -> Stencil:
    """Keeps the three smoothed planes around `z` in `ring`, for a sweep that began at plane `start`."""
    length, _, first = plane_layout(volume, scale)
    for plane in range(z - 1 if z == start else z + 1, z + 2):
        smooth_plane(volume, plane, scale, scratch, ring[plane % 3 * length : (plane % 3 + 1) * length])
    return (z - 1) % 3 * length + first, z % 3 * length + first, (z + 1) % 3 * length + first, first - 1


@kernel
def sheetness_of_plane(ring: np.ndarray, stencil: Stencil, sigmas: Vector, out: np.ndarray) -> None:
    for i in range(np.uint64(len(out))):
        out[i] = sheetness(eigenvalues(hessian_at(ring, stencil, i, sigmas)))


@kernel
def ridges_of_plane(
    ring: np.ndarray, stencil: Stencil, sigmas: Vector, band: np.float32, flatness: np.float32, out: np.ndarray
) -> None:
    """Sheetness within `band` sigmas of a middle surface, where it is at least `flatness` times the curvature.

    Gradient over curvature is the distance to that surface; beside an edge it is large. In a pore flatness is low.
    """
    for i in range(np.uint64(len(out))):
        values = eigenvalues(hessian_at(ring, stencil, i, sigmas))
        z, y, x = gradient_at(ring, stencil, i, sigmas)
        measure, slope = sheetness(values), band * values[2]
        out[i] = measure if (z * z + y * y + x * x <= slope * slope) & (measure >= flatness * values[2]) else ZERO
