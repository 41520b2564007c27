"""A box within a scan, as a user writes it."""

import re

from flawlens.blocks import Window
from flawlens.errors import UsageError


def parse_window(text: str, grid: tuple[int, ...], option: str) -> Window:
    """From text such as "0:200,50:,:", which has a range of pixels per axis, its end excluded."""
    ranges = [re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", part) for part in text.split(",")]
    if len(ranges) != len(grid) or not all(ranges):
        example = ",".join(f"0:{length}" for length in grid)
        raise UsageError(
            f"{option} {text} is not a range for each of {', '.join('zyx'[-len(grid) :])}. Write {example}."
        )
    window = tuple(
        slice(int(ends[1] or 0), int(ends[2] or length)) for ends, length in zip(ranges, grid, strict=True) if ends
    )
    if not all(side.start < side.stop <= length for side, length in zip(window, grid, strict=True)):
        raise UsageError(
            f"{option} {text} is empty or lies outside the {' × '.join(map(str, grid))} pixels. Change it."
        )
    return window
