"""Run the stages of an inspection block by block, within a memory budget."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil
from numpy.typing import DTypeLike

from flawlens.blocks import Block, Layout, core_size, corner_of
from flawlens.console import Ticker
from flawlens.errors import UsageError
from flawlens.inference import budget
from flawlens.inference.scratch import BlockStore, Table, TableStore, earlier_core, on_last_axes, prepare
from flawlens.inference.workers import Threads, Workers
from flawlens.scan import Pixels

T = TypeVar("T")
Tables = dict[tuple[int, ...], Table] | TableStore

MOST_BLOCK_PIXELS = 2**25
"""Larger blocks are no faster, and more would be lost when a run is killed."""


def usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Engine:
    """Each stage is a pure function of one block. Up to `threads` blocks run at once, and share `memory` bytes.

    With a `scratch` folder, arrays are stored there and blocks that it already holds are not computed again.
    Without one they are kept in memory, beside the budget. `block_pixels` caps the size of every block.
    """

    memory: int = field(default_factory=budget.block_memory)
    threads: int = field(default_factory=usable_cores)
    workers: Workers = field(default_factory=Threads)
    scratch: Path | None = None
    block_pixels: int = MOST_BLOCK_PIXELS
    ticker: Ticker = field(default_factory=Ticker)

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
        shared_bytes: float = 0,
    ) -> Pixels:
        """The array of shape (*leading, *grid) whose cores `function` gives; None stands for zeros.

        Cores start on multiples of `stride`. `bytes_per_pixel` is the function's peak memory per pixel of a padded
        block, and `most_pixels` caps that block. `shared_bytes` are those of them that one block holds at a time.
        """
        layout = self.layout(name, grid, stride, halo, bytes_per_pixel, most_pixels, shared_bytes)
        return self.fill(name, function, layout, dtype, leading=leading)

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
        """What `function` gives for each block, in row-major order. The options are those of `array`."""
        layout = self.layout(name, grid, stride, halo, bytes_per_pixel, most_pixels)
        return self._map(name, function, list(layout), layout)

    def layout(
        self,
        name: str,
        grid: Sequence[int],
        stride: int,
        halo: int | Sequence[int],
        bytes_per_pixel: float,
        most_pixels: int | None = None,
        shared_bytes: float = 0,
    ) -> Layout:
        shared = shared_bytes if self.is_local else 0
        whole = Layout(tuple(grid), tuple(grid), halo, bytes_per_pixel, shared)
        # The default budget differs from run to run, which must not cost the blocks that are done.
        earlier = self.scratch and earlier_core(self.scratch / name)
        if earlier and replace(whole, core=earlier).block_bytes <= self.largest_block:
            return replace(whole, core=earlier)
        cap = min(self.block_pixels, most_pixels or self.block_pixels)
        if whole.padded_pixels <= cap and whole.block_bytes <= self.largest_block:
            return whole
        # More blocks at once must be smaller, so more of their work goes into halos.
        counts = range(1, self.threads + 1) if self.is_local else [self.threads]
        sizes = {min(cap, self.memory / (tasks * (bytes_per_pixel - shared) + shared)) for tasks in counts}
        cuts = [replace(whole, core=tuple(core_size(grid, size, stride=stride, halo=halo))) for size in sorted(sizes)]
        return max(cuts, key=lambda cut: self._tasks(cut) * math.prod(cut.core) / cut.padded_pixels)

    def fill(
        self,
        name: str,
        function: Callable[[Block], np.ndarray | None],
        layout: Layout,
        dtype: DTypeLike,
        *,
        leading: Sequence[int] = (),
    ) -> Pixels:
        """Like `array`, on blocks of the caller's choosing."""
        shape = (*leading, *layout.grid)
        if self.scratch is not None:
            store = BlockStore(self.scratch / name, shape, np.dtype(dtype), layout.core)
            self.tables(name, lambda block: store.pack(block.core, function(block)), layout)
            return store
        result = np.zeros(shape, dtype)

        def assign(block: Block) -> None:
            if (values := function(block)) is not None:
                result[on_last_axes(block.core)] = values

        self._map(name, assign, list(layout), layout)
        return result

    def tables(self, name: str, function: Callable[[Block], Table], layout: Layout) -> Tables:
        """The named arrays that `function` gives for each block, by the corner of its core."""
        tables: Tables = {}
        if self.scratch is not None:
            prepare(self.scratch / name, layout.core)
            tables = TableStore(self.scratch / name)

        def keep(block: Block) -> None:
            tables[corner_of(block.core)] = function(block)

        self._map(name, keep, [block for block in layout if corner_of(block.core) not in tables], layout)
        return tables

    def within(self, name: str) -> "Engine":
        """For stages whose names may have been used before."""
        return replace(self, scratch=self.scratch and self.scratch / name)

    def at_home(self) -> "Engine":
        """For a stage that needs what only this process holds."""
        return self if self.is_local else replace(self, memory=int(self.largest_block), threads=1, workers=Threads())

    def require(self, size: float, purpose: str) -> None:
        if size > self.largest_block:
            more = budget.format_memory((size - self.largest_block) / budget.BLOCK_SHARE)
            where = "" if self.is_local else " for each worker thread"
            raise UsageError(f"The memory is too little for {purpose}. Allow {more} more{where} (--memory).")

    @property
    def largest_block(self) -> float:
        """Here a block may run alone; a cluster always fills its threads."""
        return self.memory if self.is_local else self.memory / self.threads

    @property
    def is_local(self) -> bool:
        return isinstance(self.workers, Threads)

    def _tasks(self, layout: Layout) -> int:
        shared = layout.padded_pixels * layout.shared_bytes
        return min(self.threads, int((self.memory - shared) // max(layout.block_bytes - shared, 1)))

    def _map(self, name: str, function: Callable[[Block], T], todo: list[Block], layout: Layout) -> list[T]:
        self.require(layout.block_bytes, f"the step '{name}'")
        if not todo or (len(todo) == 1 and self.is_local):
            return [function(block) for block in todo]
        with self.ticker.stage(name, len(todo)) as tick:
            return self.workers.map(function, todo, self._tasks(layout), tick)
