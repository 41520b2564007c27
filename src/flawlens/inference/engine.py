"""Run the stages of an inspection block by block, within a memory budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from flawlens.blocks import Block, blocks, core_size
from flawlens.scan import Pixels

T = TypeVar("T")


@dataclass(frozen=True)
class Engine:
    block_bytes: int = 2**29
    block_pixels: int | None = None

    def array(
        self,
        name: str,
        function: Callable[[Block], np.ndarray | None],
        grid: Sequence[int],
        dtype: DTypeLike,
        *,
        leading: Sequence[int] = (),
        stride: int = 1,
        halo: int | Sequence[int] = 0,
        bytes_per_pixel: float,
        most_pixels: int | None = None,
    ) -> Pixels:
        """The array whose cores `function` gives; None stands for zeros."""
        result = np.zeros((*leading, *grid), dtype)

        def fill(block: Block) -> None:
            if (values := function(block)) is not None:
                result[..., *block.core] = values

        self.gather(
            name, fill, grid, stride=stride, halo=halo, bytes_per_pixel=bytes_per_pixel, most_pixels=most_pixels
        )
        return result

    def gather(
        self,
        name: str,
        function: Callable[[Block], T],
        grid: Sequence[int],
        *,
        stride: int = 1,
        halo: int | Sequence[int] = 0,
        bytes_per_pixel: float,
        most_pixels: int | None = None,
    ) -> list[T]:
        """What `function` gives for each block, in row-major order."""
        pixels = min(filter(None, (self.block_bytes / bytes_per_pixel, most_pixels, self.block_pixels)))
        return [function(block) for block in blocks(grid, core_size(grid, pixels, stride=stride, halo=halo), halo)]
