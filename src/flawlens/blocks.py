"""Cut a grid of any number of axes into blocks with halos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Block:
    """`core` is the part of the grid that this block answers for; `padded` adds the halo, cut at the grid's border."""

    core: Window
    padded: Window

    @property
    def core_in_padded(self) -> Window:
        return tuple(slice(c.start - p.start, c.stop - p.start) for c, p in zip(self.core, self.padded, strict=True))


def blocks(grid: Sequence[int], size: int | Sequence[int], halo: int = 0) -> Iterator[Block]:
    """Blocks whose cores cover `grid` exactly once, in row-major order."""
    sizes = [size] * len(grid) if isinstance(size, int) else size
    cuts = [
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(grid, sizes, strict=True)
    ]
    for core in product(*cuts):
        padded = (slice(max(c.start - halo, 0), min(c.stop + halo, n)) for c, n in zip(core, grid, strict=True))
        yield Block(core, tuple(padded))
