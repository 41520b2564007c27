"""Cut a grid of any number of axes into blocks with halos."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Block:
    """`core` is the part of the grid that this block answers for; `padded` adds the halo, cut at the grid's border."""

    core: Window
    padded: Window

    @property
    def core_in_padded(self) -> Window:
        return tuple(slice(c.start - p.start, c.stop - p.start) for c, p in zip(self.core, self.padded, strict=True))


def blocks(grid: Sequence[int], size: int | Sequence[int], halo: int | Sequence[int] = 0) -> Iterator[Block]:
    """Blocks whose cores cover `grid` exactly once, in row-major order."""
    cuts = [
        [
            (slice(at, min(at + step, length)), slice(max(at - margin, 0), min(at + step + margin, length)))
            for at in range(0, length, step)
        ]
        for length, step, margin in zip(grid, per_axis(size, grid), per_axis(halo, grid), strict=True)
    ]
    for sides in product(*cuts):
        yield Block(*zip(*sides, strict=True))


@dataclass(frozen=True)
class Layout:
    """How a stage cuts `grid`, and the peak memory it takes per pixel of a padded block.

    The `shared_bytes` of that are needed once only, however many blocks a process works on.
    """

    grid: tuple[int, ...]
    core: tuple[int, ...]
    halo: int | Sequence[int]
    bytes_per_pixel: float
    shared_bytes: float = 0

    def __iter__(self) -> Iterator[Block]:
        return blocks(self.grid, self.core, self.halo)

    @property
    def padded_pixels(self) -> int:
        sides = zip(self.grid, self.core, per_axis(self.halo, self.grid), strict=True)
        return math.prod(min(length, size + 2 * margin) for length, size, margin in sides)

    @property
    def block_bytes(self) -> float:
        return self.padded_pixels * self.bytes_per_pixel


def core_size(grid: Sequence[int], pixels: float, *, stride: int = 1, halo: int | Sequence[int] = 0) -> list[int]:
    """Equal cores on `stride` whose blocks, halos included, hold about `pixels` at most. Short axes stay whole."""
    sizes, halos = list(grid), per_axis(halo, grid)
    for done, axis in enumerate(sorted(range(len(grid)), key=lambda axis: grid[axis])):
        side = pixels ** (1 / (len(grid) - done))
        if grid[axis] > side + 1e-6:
            widest = max(int(max(side + 1e-6 - 2 * halos[axis], halos[axis] / 2)) // stride, 1) * stride
            sizes[axis] = math.ceil(grid[axis] / math.ceil(grid[axis] / widest) / stride) * stride
        pixels = max(pixels / min(grid[axis], sizes[axis] + 2 * halos[axis]), 1)
    return sizes


def per_axis(value: int | Sequence[int], grid: Sequence[int]) -> list[int]:
    return list(value) if isinstance(value, Sequence) else [value] * len(grid)


def window_shape(window: Window) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in window)


def corner_of(window: Window) -> tuple[int, ...]:
    return tuple(side.start for side in window)


def overlap(within: Window, other: Window) -> Window:
    """What two windows share, counted from the corner of the first."""
    return tuple(
        slice(max(a.start, b.start) - a.start, min(a.stop, b.stop) - a.start)
        for a, b in zip(within, other, strict=True)
    )


def is_blank(pixels: Any, window: Window) -> bool:
    """Whether stored pixels are known to be all zero in a window of their last axes, without reading them."""
    return hasattr(pixels, "is_blank") and pixels.is_blank(window)
