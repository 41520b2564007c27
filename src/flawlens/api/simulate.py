"""Write a simulated data set."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from flawlens.api.inputs import Input, Job, gather
from flawlens.api.simulated_folder import Simulated, write_folder
from flawlens.errors import UsageError
from flawlens.formats import read
from flawlens.outputs import require_vacant
from flawlens.settings import check, read_toml
from flawlens.simulation.kinds import Shape, Simulator, simulator
from flawlens.simulation.windows import usable_grid
from flawlens.units import Spacing, format_spacing, parse_spacing

MIN_SIDE, MAX_PIXELS = 32, {2: 50_000_000, 3: 216_000_000}
IMAGE_PIECE = (1024, 1024)


def simulate(
    kind: str,
    output: str | Path,
    *,
    count: int = 8,
    seed: int = 0,
    shape: str | Sequence[int] | None = None,
    background: Input | Sequence[Input] | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    spacing: str | float | Sequence[float] | None = None,
    stack: bool = False,
    raw_shape: str | Sequence[int] | None = None,
    raw_dtype: str | None = None,
) -> Path:
    """Write `count` images with their masks to the new folder `output`, ready for `train`, and return the folder.

    A larger count gives the same first images, and different seeds share none.

    Parameters
    ----------
    shape
        (Slices,) rows and columns, as numbers or as text such as "400x400x400".
    background
        Sound scans, as files, folders or arrays. They take turns to give a random piece that flaws are put into.
    config
        A TOML file or a mapping of the settings in docs/simulation.md.
    spacing, stack, raw_shape, raw_dtype
        As for `read`. Without a background, `spacing` is that of the simulated images.
    """
    chosen, output = simulator(kind), Path(output)
    if count < 1 or seed < 0:
        raise UsageError(f"Give a count of 1 or more and a seed of 0 or more, not {count} and {seed}.")
    settings, asked = _settings(chosen, config), None if shape is None else _parse_shape(shape)
    require_vacant(output)
    if background is None:
        if stack or raw_shape or raw_dtype:
            raise UsageError("--stack, --raw-shape and --raw-dtype say how to read a background. Give --background.")
        if spacing is not None and chosen.spacing:
            raise UsageError(f"{kind} is drawn at {format_spacing(chosen.spacing)} a pixel. Leave --spacing out.")
        asked = asked or chosen.shape
        spacing = chosen.pixel if spacing is None else spacing
        sizes = chosen.spacing if spacing is None else parse_spacing(spacing, len(asked))
        _refuse_impossible(kind, chosen, settings, asked, sizes)
        images: Iterator[Simulated] = (
            Simulated(number, *chosen.make(_rng(seed, number), asked, settings, sizes), sizes)
            for number in range(1, count + 1)
        )
    else:
        reader = partial(read, spacing=spacing, stack=stack, raw_shape=raw_shape, raw_dtype=raw_dtype)
        images = _in_backgrounds(kind, chosen, settings, gather(background, reader, stack=stack), asked, count, seed)
    write_folder(output, kind, chosen, settings, images, count=count, seed=seed)
    return output


def _in_backgrounds(
    kind: str, chosen: Simulator, settings: BaseModel, jobs: list[Job], asked: Shape | None, count: int, seed: int
) -> Iterator[Simulated]:
    """Background by background, so that each is opened and surveyed once."""
    if chosen.in_scan is None:
        raise UsageError(f"{kind} cannot be put into images. Leave --background out.")
    for first, job in enumerate(jobs[:count], 1):
        scan = job.read()
        grid = usable_grid(scan)
        if len(grid) not in chosen.axes:
            raise UsageError(f"{scan.name} is a volume, and {kind} goes into images. Give images as the background.")
        shape = asked or tuple(map(min, grid, chosen.shape if len(grid) == 3 else IMAGE_PIECE))
        if len(shape) > len(grid) or np.greater(shape, grid[-len(shape) :]).any():
            raise UsageError(
                f"{scan.name} measures {_text(grid)}, so {_text(shape)} does not fit. Give a smaller --shape."
            )
        spacing = scan.spacing and scan.spacing[-len(shape) :]
        _refuse_impossible(f"{kind} in {scan.name}", chosen, settings, shape, spacing)
        make = chosen.in_scan(scan, settings)
        for number in range(first, count + 1, len(jobs)):
            (pixels, mask), window = make(_rng(seed, number), shape)
            yield Simulated(number, pixels, mask, spacing, job.name, job.part or job.name, window)


def _rng(seed: int, number: int) -> np.random.Generator:
    return np.random.default_rng([seed, number])


def _settings(chosen: Simulator, config: str | Path | Mapping[str, Any] | None) -> BaseModel:
    if not isinstance(config, str | Path):
        return check(chosen.settings, dict(config or {}), "The config")
    table = read_toml(Path(config))
    # The config of `train` holds the same settings in a table.
    return check(chosen.settings, table.get("simulation", table), str(config))


def _parse_shape(shape: str | Sequence[int]) -> Shape:
    lengths = re.split(r"[\s,x×*]+", shape.strip().lower()) if isinstance(shape, str) else list(map(str, shape))
    if len(lengths) not in (2, 3) or not all(length.isdecimal() for length in lengths):
        raise UsageError(f"The shape {shape!r} must be (slices,) rows and columns, such as 512x512 or 400x400x400.")
    return tuple(map(int, lengths))


def _refuse_impossible(
    name: str, chosen: Simulator, settings: BaseModel, shape: Shape, spacing: Spacing | None
) -> None:
    if len(shape) not in chosen.axes:
        reason: str | None = "It makes images, not volumes. Give rows and columns, such as 512x512."
    elif min(shape) < MIN_SIDE or math.prod(shape) > MAX_PIXELS[len(shape)]:
        reason = f"Give at least {MIN_SIDE} along each axis, and at most {MAX_PIXELS[len(shape)]:,} pixels."
    else:
        reason = chosen.obstacle(settings, shape, spacing)
    if reason:
        raise UsageError(f"{name} cannot be simulated at {_text(shape)}. {reason}")


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))
