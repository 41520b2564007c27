"""Examples for a crack model: simulated cracks in pieces of the user's CT scans, and in simulated concrete."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flawlens.console import progress_bar
from flawlens.errors import UsageError
from flawlens.filters.resampling import enlarged, reduced, scaled, subdivisions
from flawlens.filters.shading import Shading
from flawlens.filters.specimen import Specimen, find_specimen
from flawlens.inference.normalisation import CT_RANGE, Standardiser, amplified
from flawlens.scan import Scan, pixel_hash
from flawlens.settings import check
from flawlens.simulation.background import Background, in_specimen
from flawlens.simulation.concrete import Mix, concrete
from flawlens.simulation.ct import cracked
from flawlens.simulation.ct_settings import Settings, obstacle
from flawlens.simulation.windows import somewhere_in
from flawlens.training.examples import Example
from flawlens.training.plan import Plan
from flawlens.units import elongations

SIDES = {2: 192, 3: 64}
CUTS = 2
"""Examples cut from one background, whose side is 1.5 times theirs."""
SOUND_SHARE = 0.25
ELONGATED_SHARE = 0.3
REDUCTIONS = (1, 1, 1, 1, 2, 4)
"""The coarser levels of the pyramid show the material too, so the network must know it at those scales."""
TRIES = 20
FAINTEST, FAINT_TO_NOISE, WIDEST_FAINT = 0.12, 7, 3


def cracked_examples(scans: Sequence[Example], plan: Plan, count: int) -> list[Example]:
    with progress_bar() as bar:
        return list(bar.track(itertools.islice(_endless(scans, plan), count), total=count, description="Simulating"))


def _endless(scans: Sequence[Example], plan: Plan) -> Iterator[Example]:
    settings = check(Settings, plan.simulation, "The config, under simulation")
    specimens = [find_specimen(each.scan.pixels, each.scan.spacing) for each in scans]
    side = max(SIDES[plan.axes], plan.crop)
    if reason := obstacle(settings, (side,) * plan.axes, None):
        raise UsageError(f"The config, under simulation: {reason} In training, a larger crop gives a larger shape.")
    rng = np.random.default_rng(plan.seed)
    for number in itertools.count():
        if int((number + 1) * plan.concrete_share) > int(number * plan.concrete_share):
            background, voxel = _concrete(plan.axes, side * 3 // 2, settings.concrete, rng)
            gain = 1.0
        else:
            index = int(rng.integers(len(scans)))
            background, voxel, gain = _piece(scans[index], specimens[index], side * 3 // 2, rng)
        contrast = background.material - background.air
        standardise = Standardiser(1, background.material, contrast, axes=plan.axes, bounds=CT_RANGE)
        for cut in range(CUTS):
            part = background[somewhere_in(tuple(slice(0, n) for n in background.pixels.shape), side, rng)]
            if rng.random() < SOUND_SHARE:
                pixels, mask = part.pixels, np.zeros(part.pixels.shape, np.uint8)
            else:
                pixels, mask = cracked(
                    rng, part, _fainter(settings, part) if rng.random() < plan.faint_share else settings, voxel=voxel
                )
            # A byte a voxel is finer than the noise, and lets thousands of volumes stay in memory.
            scan = Scan(np.rint(standardise(pixels)[..., 0] * 100 + 150).astype(np.uint8))
            as_stored = amplified(replace(standardise, offset=150, scale=100), gain)
            name = f"simulated {number}.{cut}"
            yield Example(f"background {number}", mask, None, name, scan, pixel_hash(scan), standardise=as_stored)


def _fainter(settings: Settings, background: Background) -> Settings:
    """A clean scan shows cracks far finer than a voxel, as thin lines of little contrast."""
    lowest = max(FAINTEST, FAINT_TO_NOISE * background.noise / (background.material - background.air))
    if lowest >= settings.contrast[0] or settings.width[0] > WIDEST_FAINT:
        return settings
    width = (settings.width[0], min(settings.width[1], WIDEST_FAINT))
    return settings.model_copy(update={"contrast": (lowest, settings.contrast[0]), "width": width, "filling": (0, 0)})


def _concrete(axes: int, side: int, mix: Mix, rng: np.random.Generator) -> tuple[Background, tuple[float, ...]]:
    voxel = (rng.uniform(1, 1.75) if rng.random() < ELONGATED_SHARE else 1.0, *[1.0] * (axes - 1))
    return concrete(rng, (side,) * axes, mix, voxel), voxel


def _piece(
    example: Example, specimen: Specimen, side: int, rng: np.random.Generator
) -> tuple[Background, tuple[float, ...], float]:
    """A piece of a scan as some level of the pyramid shows it, its voxel, and the gain that inspection gives it."""
    scan, axes = example.scan, example.mask.ndim
    factor = int(rng.choice([each for each in REDUCTIONS if each == 1 or min(scan.grid) >= each * side * 2 / 3]))
    for _ in range(TRIES):
        window = somewhere_in(example.whole, side * factor, rng)
        if (inside := specimen.inside(window)).mean() > 0.3:
            break
    air, shading = specimen.levels.air, specimen.shading if factor == 1 else Shading()
    pixels = np.nan_to_num(np.asarray(shading.removed_from(scan.pixels)[window]), nan=air, posinf=air, neginf=air)
    pixels, inside = (reduced(part, (factor,) * axes) for part in (pixels, inside))
    parts = subdivisions(scan.spacing, axes)
    window = scaled(tuple(slice(0, n) for n in pixels.shape), parts)
    pixels, inside = (enlarged(part, parts, window) for part in (pixels, inside))
    background = in_specimen(pixels, inside > 0.5, specimen.levels)
    return background, tuple(elongations(scan.spacing, axes) / parts), shading.gain
