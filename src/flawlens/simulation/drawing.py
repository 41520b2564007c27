"""Compiled loops that put shapes into volumes. An image is a volume of one slice, and `voxel` is the size per axis."""

import math

import numpy as np

from flawlens.compiling import inlined, kernel

f32 = np.float32


@inlined
def _span(centre: float, reach: float, size: float, count: int) -> tuple[int, int]:
    """The voxels along one axis that lie within `reach` of `centre`."""
    return max(math.ceil((centre - reach) / size), 0), min(math.floor((centre + reach) / size) + 1, count)


@inlined
def _rest(reach: float, used: float) -> float:
    return math.sqrt(max(reach * reach - used * used, 0.0))


@kernel
def dilate_discs(opening: np.ndarray, depth: np.ndarray, voxel: np.ndarray, discs: np.ndarray, margin: float) -> None:
    """Raise `opening` to each voxel's open share, and `depth` to `margin` plus its distance inside the wall.

    A row of `discs` holds the centre, the normal, the radius and the crack's width. For `depth` no crack is thinner
    than a voxel, so that it has no holes.
    """
    for disc in discs:
        cz, cy, cx, nz, ny, nx, radius, width = disc
        sz, sy, sx = abs(nz) * voxel[0], abs(ny) * voxel[1], abs(nx) * voxel[2]
        ramp = math.sqrt(sz * sz + sy * sy + sx * sx)
        half, wall = f32(width / 2), f32(max(width, ramp) / 2 + margin)
        reach = math.hypot(max(half + ramp / 2, wall), radius)
        steep, size = f32(1 / ramp), f32(voxel[2])
        for z in range(*_span(cz, reach, voxel[0], opening.shape[0])):
            dz = z * voxel[0] - cz
            in_slice = _rest(reach, dz)
            for y in range(*_span(cy, in_slice, voxel[1], opening.shape[1])):
                dy = y * voxel[1] - cy
                start, stop = _span(cx, _rest(in_slice, dy), voxel[2], opening.shape[2])
                first, height, square = f32(start * voxel[2] - cx), f32(dz * nz + dy * ny), f32(dz * dz + dy * dy)
                for x in range(stop - start):
                    dx, at = first + f32(x) * size, np.uintp(start + x)
                    above = (height + dx * nx) * (height + dx * nx)
                    beyond = max(np.sqrt(max(square + dx * dx - above, f32(0))) - radius, f32(0))
                    distance = np.sqrt(above + beyond * beyond)
                    near = min((half - distance) * steep + f32(0.5), f32(1))
                    far = max(f32(0.5) - (half + distance) * steep, f32(0))
                    opening[z, y, at] = max(opening[z, y, at], near - far)
                    depth[z, y, at] = max(depth[z, y, at], wall - distance)


@kernel
def label_cells(labels: np.ndarray, voxel: np.ndarray, generators: np.ndarray, reach: float) -> None:
    """Give each voxel the number, from 1, of its nearest generator within `reach`."""
    nearness = np.zeros(labels.shape, np.float32)
    for number in range(len(generators)):
        cz, cy, cx = generators[number]
        for z in range(*_span(cz, reach, voxel[0], labels.shape[0])):
            in_slice = _rest(reach, z * voxel[0] - cz)
            for y in range(*_span(cy, in_slice, voxel[1], labels.shape[1])):
                in_row = _rest(in_slice, y * voxel[1] - cy)
                for x in range(*_span(cx, in_row, voxel[2], labels.shape[2])):
                    near = f32(in_row * in_row - (x * voxel[2] - cx) ** 2)
                    nearer = near > nearness[z, y, x]
                    labels[z, y, x] = number + 1 if nearer else labels[z, y, x]
                    nearness[z, y, x] = max(near, nearness[z, y, x])


@kernel
def paint_grains(
    grey: np.ndarray,
    taken: np.ndarray,
    voxel: np.ndarray,
    grains: np.ndarray,
    forms: np.ndarray,
    reaches: np.ndarray,
    faces: np.ndarray,
    solid: bool,
) -> None:
    """Paint ellipsoids x' form x < 1, cut by `faces` (normal, distance), wherever no `solid` grain came before.

    A row of `grains` holds the centre, the number of its form, the grey value, the share of the paste's texture that
    stays, and the thickness and the darkening of the border, which is the outermost layer of the shape.
    """
    for grain in grains:
        cz, cy, cx, number, value, texture, border, darkening = grain
        form, cuts, reach = forms[int(number)], faces[int(number)], reaches[int(number)]
        if solid and _is_crowded(taken, voxel, grain, reach):
            continue
        for z in range(*_span(cz, reach[0], voxel[0], grey.shape[0])):
            for y in range(*_span(cy, reach[1], voxel[1], grey.shape[1])):
                left, right, rise, fall, deepest = _chord(form, cuts, z * voxel[0] - cz, y * voxel[1] - cy)
                if right <= left:
                    continue
                start, stop = _span(cx + (left + right) / 2, (right - left) / 2, voxel[2], grey.shape[2])
                for x in range(start, stop):
                    dx, at = x * voxel[2] - cx, np.uintp(x)
                    depth = 0.0 if taken[z, y, at] else min((dx - left) * rise, (right - dx) * fall, deepest)
                    outer, inner = min(depth, 1.0), min(max(depth - border, 0.0), 1.0)
                    paste = grey[z, y, at]
                    grey[z, y, at] += inner * (value + texture * (paste - 1) - paste) - (outer - inner) * darkening
                    taken[z, y, at] |= solid & (depth > 0.5)


@inlined
def _chord(m: np.ndarray, cuts: np.ndarray, dz: float, dy: float) -> tuple[float, float, float, float, float]:
    """Where a row enters and leaves a grain, how fast the depth changes there, and the depth in between."""
    gz, gy, gx = m[0, 0] * dz + m[0, 1] * dy, m[1, 0] * dz + m[1, 1] * dy, m[2, 0] * dz + m[2, 1] * dy
    room = gx * gx - m[2, 2] * (gz * dz + gy * dy - 1)
    if room <= 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0
    middle, half = -gx / m[2, 2], math.sqrt(room) / m[2, 2]
    sideways = (gz + m[0, 2] * middle) ** 2 + (gy + m[1, 2] * middle) ** 2
    level = math.sqrt(max(1 - room / m[2, 2], 0.0)) + 1e-6
    left, right, deepest = middle - half, middle + half, (1 - level) * level / math.sqrt(sideways + 1e-24)
    rise = fall = math.sqrt(room / (room + sideways))
    for k in range(len(cuts)):
        slope = cuts[k, 2]
        crossing = (cuts[k, 3] - cuts[k, 0] * dz - cuts[k, 1] * dy) / slope
        if slope > 0 and crossing < right:
            right, fall = crossing, slope
        if slope < 0 and crossing > left:
            left, rise = crossing, -slope
    return left, right, rise, fall, deepest


@inlined
def _is_crowded(taken: np.ndarray, voxel: np.ndarray, centre: np.ndarray, reach: np.ndarray) -> bool:
    for probe in range(6):
        shift = reach[probe // 2] * (probe % 2 - 0.5)
        z = min(max(int((centre[0] + shift * (probe // 2 == 0)) / voxel[0]), 0), taken.shape[0] - 1)
        y = min(max(int((centre[1] + shift * (probe // 2 == 1)) / voxel[1]), 0), taken.shape[1] - 1)
        x = min(max(int((centre[2] + shift * (probe // 2 == 2)) / voxel[2]), 0), taken.shape[2] - 1)
        if taken[z, y, x]:
            return True
    return False


def as_volume(values: np.ndarray) -> np.ndarray:
    return values[None] if values.ndim == 2 else values


def in_space(vectors: np.ndarray, fill: float = 0) -> np.ndarray:
    """Vectors along the last axis, with a z component if they had none."""
    return np.insert(vectors, 0, fill, axis=-1) if vectors.shape[-1] == 2 else vectors
