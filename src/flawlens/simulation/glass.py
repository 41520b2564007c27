"""Wheel-cut glass edges, seen through the pane in transmitted light.

Size, scale and the meaning of the mask follow Drass et al., doi:10.1007/s40940-020-00133-7. The cracks are drawn
to look like conchoidal fractures; they do not come from fracture mechanics.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flawlens.simulation.camera import photograph
from flawlens.simulation.fields import smooth_curve, smooth_field
from flawlens.units import Spacing

SPACING: Spacing = (0.008696, 0.008696)
SHAPE = (500, 4000)


@dataclass(frozen=True)
class _Scallop:
    """One lateral crack: a shell that spreads from the cut over `half_length` each way and `depth` into the pane."""

    centre: float
    half_length: float
    depth: float


def glass_edge(rng: np.random.Generator, shape: tuple[int, int] = SHAPE) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit strip with the pane above and air below, and its mask: 1 between crack contour and cut edge."""
    height, length = shape
    tilt = rng.uniform(-1, 1) * min(0.008, 0.1 * height / length)
    edge = (height * rng.uniform(0.46, 0.56) + tilt * (np.arange(length) - length / 2)).astype(np.float32)
    depth = edge - np.arange(height, dtype=np.float32)[:, None]
    typical_depth = min(float(np.exp(rng.uniform(np.log(20), np.log(65)))), height / 7)

    transmission = 1 - rng.uniform(0.07, 0.14) * np.clip(depth + 0.5, 0, 1)
    visibility = _visibility(rng, length)
    contour = _add_crushed_zone(rng, transmission, depth, typical_depth)
    for scallop in _scallops(rng, length, typical_depth, deepest=0.36 * height):
        _add_scallop(rng, transmission, contour, depth, visibility, scallop)
    return photograph(rng, transmission), ((depth >= 0) & (depth <= contour)).astype(np.uint8)


def _visibility(rng: np.random.Generator, length: int) -> np.ndarray:
    """Contrast of the cracks along the edge. Where their faces have closed again they hardly show."""
    return np.clip(rng.uniform(0.55, 0.9) + 0.35 * smooth_curve(rng, length, 170), 0.2, 1)


def _scallops(rng: np.random.Generator, length: int, typical_depth: float, *, deepest: float) -> Iterator[_Scallop]:
    pressure = np.exp(0.2 * smooth_curve(rng, length, 700))
    scatter, elongation = rng.uniform(0.2, 0.4), rng.uniform(1.2, 2.2)
    centre = -rng.uniform(0, typical_depth)
    while centre < length + typical_depth:
        depth = typical_depth * pressure[int(np.clip(centre, 0, length - 1))] * rng.lognormal(0, scatter)
        depth = min(depth * (1.7 if rng.random() < 0.04 else 1), deepest)
        half_length = max(depth * elongation * rng.lognormal(0, 0.2), 4)
        yield _Scallop(float(centre), float(half_length), float(depth))
        centre += rng.uniform(0.6, 1.5) * typical_depth * elongation + 1


def _add_crushed_zone(
    rng: np.random.Generator, transmission: np.ndarray, depth: np.ndarray, typical_depth: float
) -> np.ndarray:
    """Darken the track of the wheel and the cut face; returns the track's width at each column."""
    length = depth.shape[1]
    roughness = 0.2 * smooth_curve(rng, length, 45) + 0.12 * smooth_curve(rng, length, 7)
    width = (3 + 0.13 * typical_depth) * np.exp(roughness)
    rows = _rows_between(depth, -25, float(width.max()) + 1)
    near = depth[rows]
    track = np.clip(width - near + 0.5, 0, 1) * np.clip(near + 0.5, 0, 1)
    splinters = np.clip(rng.uniform(0.5, 0.7) + 0.2 * smooth_field(rng, near.shape, (2.5, 4)), 0, 0.95)
    # The cut face is never quite parallel to the light, so it casts a soft shadow that is no part of the flaw.
    shadow_width = rng.uniform(1.5, 5) * np.exp(0.25 * smooth_curve(rng, length, 400))
    shadow = rng.uniform(0.3, 0.6) * np.exp(-np.abs(near) / shadow_width)
    transmission[rows] *= (1 - track * splinters) * (1 - shadow) * (1 - 0.6 * np.exp(-(((near - 1) / 1.3) ** 2)))
    return width


def _add_scallop(
    rng: np.random.Generator,
    transmission: np.ndarray,
    contour: np.ndarray,
    depth: np.ndarray,
    visibility: np.ndarray,
    scallop: _Scallop,
) -> None:
    """Darken `transmission` by one crack, and raise `contour` to its front."""
    reach = scallop.half_length + 4
    columns = slice(max(int(scallop.centre - reach), 0), min(int(scallop.centre + reach) + 1, len(contour)))
    count = columns.stop - columns.start
    if count < 2:
        return
    along = (np.arange(columns.start, columns.stop, dtype=np.float32) - scallop.centre) / scallop.half_length
    along += rng.uniform(-0.3, 0.3) * np.clip(1 - along**2, 0, None)
    wobble = 0.07 * smooth_curve(rng, count, scallop.half_length / 2) + 0.015 * smooth_curve(rng, count, 9)
    reach_in, bluntness = scallop.depth * (1 + wobble), rng.uniform(1.3, 2.2)
    front = reach_in * np.clip(1 - along**2, 0, None) ** (1 / bluntness)
    contour[columns] = np.maximum(contour[columns], front)

    rows = _rows_between(depth[:, columns], -1, float(front.max()) + 5)
    near = depth[rows, columns]
    inward = np.clip(near, 0, None) / reach_in
    # 0 where the crack started and 1 on its front.
    radius = np.sqrt(along**2 + inward**bluntness)
    inside_px = (1 - radius) / (np.hypot(*np.gradient(radius)) + 1e-4)
    shade = _shell_shading(rng, radius, np.arctan2(inward, along), scallop.depth) * np.clip(inside_px + 0.5, 0, 1)
    rim_contrast = np.clip(rng.uniform(0.2, 0.5) + 0.15 * smooth_curve(rng, count, 25), 0.03, 1)
    rim = rim_contrast * np.exp(-((np.clip(inside_px - 0.8, -9, 9) / rng.uniform(0.9, 1.7)) ** 2))
    transmission[rows, columns] *= 1 - np.clip(shade + rim, -0.15, 0.9) * visibility[columns] * (near >= 0)


def _shell_shading(rng: np.random.Generator, radius: np.ndarray, angle: np.ndarray, depth: float) -> np.ndarray:
    """Light lost in a conchoidal crack: its tilt, concentric rib marks and radial hackle lines."""
    steps = np.linspace(0, 1, 200)
    ribs = np.interp(radius, steps, smooth_curve(rng, len(steps), len(steps) * rng.uniform(3, 6) / max(depth, 6)))
    hackle = np.interp(angle / np.pi, steps, np.clip(smooth_curve(rng, len(steps), 2.5) - 0.5, 0, None))
    opening = rng.uniform(0.03, 0.5) * np.clip(1.1 - radius, 0, 1) ** rng.uniform(0.4, 1.3)
    tilt = rng.uniform(0, 0.14) * np.cos(angle + rng.uniform(0, 2 * np.pi))
    return 0.04 + opening + tilt + rng.uniform(0.02, 0.08) * ribs + rng.uniform(0.02, 0.14) * hackle * radius


def _rows_between(depth: np.ndarray, low: float, high: float) -> slice:
    """The rows in which `depth`, which falls by one with each row, comes between `low` and `high`."""
    return slice(max(int(depth[0].min() - high), 0), int(depth[0].max() - low) + 2)
