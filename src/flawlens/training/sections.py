"""Examples for a FIB-SEM model: simulated sections that are fitted to the user's own."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from flawlens.console import progress_bar, say
from flawlens.datasets.splits import Piece
from flawlens.errors import UsageError
from flawlens.inference.stacks import lie_apart, section_of, specimen_of
from flawlens.scan import Scan, pixel_hash
from flawlens.settings import check
from flawlens.simulation.fibsem import THREADS, fitted_diameters, signals
from flawlens.simulation.fibsem_settings import Range, Settings, transport_obstacle
from flawlens.simulation.fields import log_uniform
from flawlens.simulation.sem_fitting import appearance_of, creep
from flawlens.training.examples import Example
from flawlens.training.plan import SEGMENTERS, Plan
from flawlens.units import elongations

SHAPES = {2: (3, 256, 256), 3: (48, 64, 64)}
"""Of what one specimen gives. In 2D its sections lie half a grain apart, and each is an example."""
MOST_FITTED = 24
UNKNOWN_PIXEL, UNKNOWN_THICKNESS = (1e-5, 1e-4), (1, 2)
CREEP_DOUBT, STEEPEST = 0.2, 55
SHALLOWEST, THICKEST = 8, 6
"""The 3D network needs so many sections, each at most so many pixels thick."""


def in_sections_if_apart(examples: list[Example], settings: Mapping[str, Any]) -> list[Example]:
    """Stacks of few or widely spaced sections become images, unless the settings ask for a number of axes."""
    stacks = [each.scan for each in examples if len(each.scan.grid) == 3]
    if settings.get("simulate") != "fibsem" or not stacks:
        return examples
    method = settings.get("method")
    possible = [axes for axes in (2, 3) if settings.get("axes", axes) == axes and method in (None, *SEGMENTERS[axes])]
    if 2 not in possible or (3 in possible and all(map(_is_close, stacks))):
        return examples
    return [section for each in examples for section in (_sections_of(each) if len(each.scan.grid) == 3 else [each])]


def _is_close(stack: Scan) -> bool:
    thickness = round(elongations(stack.spacing, 3)[0], 3)
    return stack.grid[0] >= SHALLOWEST and thickness <= THICKEST and not lie_apart(stack)


def _sections_of(stack: Example) -> list[Example]:
    """Those with labels, or else a sample. They keep the stack's name and hash, by which `evaluate` knows it."""
    depths = [z for z in range(len(stack.mask)) if stack.valid is None or stack.valid[z].any()]
    is_labelled = any(stack.mask[z].any() for z in depths)
    rows, sections = specimen_of(stack.scan)[0], []
    for z in depths if is_labelled else depths[:: 1 + len(depths) // MOST_FITTED]:
        scan = section_of(stack.scan, z)
        scan = replace(scan, pixels=scan.pixels[rows], databar_rows=0)
        valid = None if stack.valid is None or stack.valid[z].all() else stack.valid[z, rows]
        sections.append(replace(stack, scan=scan, mask=stack.mask[z, rows], valid=valid))
    return sections


def diameters_in(examples: Sequence[Example]) -> Range:
    return fitted_diameters([appearance_of(each.scan) for each in examples[:: math.ceil(len(examples) / MOST_FITTED)]])


def _tilts(rows: float | None, thickness: float) -> Range:
    """The tilts that move shine-through by about so many `rows` in a section of this `thickness`, also in rows."""
    if rows is None:
        return -STEEPEST, STEEPEST
    slopes = np.add(rows, (-CREEP_DOUBT, CREEP_DOUBT)) / thickness
    lowest, highest = np.degrees(np.arctan(slopes)).clip(-STEEPEST, STEEPEST).tolist()
    return lowest, highest


def section_examples(examples: Sequence[Example], pieces: Sequence[Piece], plan: Plan, count: int) -> list[Example]:
    """Each has the histogram, data type and spacing of one of the `pieces`, which is its origin."""
    settings = check(Settings, plan.simulation, "The config, under simulation")
    if any(isinstance(end, str) for end in settings.diameter or ()) and not all(each.scan.spacing for each in examples):
        raise UsageError("The config gives simulation.diameter with a unit, which needs a pixel size. Give --spacing.")
    pieces = pieces[:: math.ceil(len(pieces) / MOST_FITTED)]
    appearances = [appearance_of(examples[piece.index].scan, piece.window) for piece in pieces]
    creeps = [creep(examples[piece.index].scan) for piece in pieces if plan.axes == 3]
    if None in creeps and "tilt" not in plan.simulation:
        say("The tilt of a stack could not be told, so all tilts are simulated. Align it first, if you have not.")
    shape = (*SHAPES[plan.axes][: 3 - plan.axes], *(max(side, plan.crop) for side in SHAPES[plan.axes][-plan.axes :]))

    def simulate(number: int) -> list[Example]:
        rng, own = np.random.default_rng([plan.seed, number]), number % len(pieces)
        known = examples[pieces[own].index].scan.spacing
        pixel = known[-2:] if known else (log_uniform(rng, *UNKNOWN_PIXEL),) * 2
        size = log_uniform(rng, *settings.diameters(known or pixel))
        drawn = {"diameter": (size, size)}
        if plan.axes == 2:
            thickness = min(pixel) * max(size / 2, 1)
        else:
            rows = creeps[own]
            thickness = known[0] if known else pixel[0] * max(log_uniform(rng, *UNKNOWN_THICKNESS), abs(rows or 0))
            if "tilt" not in plan.simulation:
                drawn["tilt"] = _tilts(rows, thickness / pixel[0])
        sized = settings.model_copy(update=drawn)
        if reason := transport_obstacle(sized, shape, (thickness, *pixel)):
            raise UsageError(f"The config, under simulation: {reason}")
        signal, mask = signals(rng, shape, sized, (thickness, *pixel), threads=1)
        pixels = appearances[own].matched(signal, rng.uniform(*settings.matching))
        made: list[Example] = []
        for cut in range(shape[0]) if plan.axes == 2 else [slice(None)]:
            scan, name = Scan(pixels[cut], spacing=known), f"simulated {number}.{len(made)}"
            made.append(
                Example(f"specimen {number}", mask[cut], None, name, scan, pixel_hash(scan), origin=pieces[own])
            )
        return made

    specimens = math.ceil(count / shape[0]) if plan.axes == 2 else count
    with progress_bar() as bar, ThreadPoolExecutor(THREADS) as pool:
        results = bar.track(pool.map(simulate, range(specimens)), total=specimens, description="Simulating")
        return [example for made in results for example in made]
