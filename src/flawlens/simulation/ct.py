"""Cracks in CT, with every property drawn from the ranges of the settings."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import or_

import numpy as np

from flawlens.blocks import Window
from flawlens.errors import UsageError
from flawlens.filters.specimen import find_specimen
from flawlens.scan import Scan
from flawlens.simulation.background import Background, in_specimen, measured
from flawlens.simulation.concrete import concrete
from flawlens.simulation.cracks import Crack, crack
from flawlens.simulation.ct_settings import Range, Settings, Voxel
from flawlens.simulation.fields import log_uniform
from flawlens.simulation.impressing import fitted_to, impress
from flawlens.simulation.windows import piece_of, read_piece

SHAPE = (256, 256, 256)
AIR, PASTE = 15_000, 30_000
"""The 16-bit grey values of simulated concrete."""
TRIES, ENOUGH_SPECIMEN = 30, 0.5

Labelled = tuple[np.ndarray, np.ndarray]


def in_concrete(rng: np.random.Generator, shape: tuple[int, ...], settings: Settings, voxel: Voxel) -> Labelled:
    """A 16-bit scan of simulated concrete with cracks. The concrete's settings do not change the cracks' course."""
    of_cracks, of_concrete = rng.spawn(2)
    # The cracks are drawn while the concrete is, so they go through the middle, which is never outside air.
    middle = rng.uniform(0.4, 0.6, (TRIES, len(shape))) * shape
    with ThreadPoolExecutor(1) as beside:
        cracks = beside.submit(_any_cracks, of_cracks, shape, middle, settings, voxel)
        background = concrete(of_concrete, shape, settings.concrete, voxel)
        grey, mask = _impressed(rng, background, cracks.result(), settings)
    pixels = np.empty(shape, np.uint16)
    for stored, values in zip(pixels, grey, strict=True):
        stored[:] = fitted_to(AIR + (PASTE - AIR) * values, pixels.dtype)
    return pixels, mask


def in_scan(
    scan: Scan, settings: Settings
) -> Callable[[np.random.Generator, tuple[int, ...]], tuple[Labelled, Window]]:
    """Surveys the scan once. The function returned reads a piece that holds specimen, and cracks it."""
    if scan.channels > 1:
        raise UsageError(f"{scan.name} has colours, so it is no CT scan. Give a grey scan as the background.")
    specimen = find_specimen(scan.pixels, scan.spacing)

    def crack_a_piece(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Labelled, Window]:
        def share(window: Window) -> float:
            sparse = tuple(slice(side.start, side.stop, 4) for side in window)
            return min(float(specimen.inside(sparse).mean()), ENOUGH_SPECIMEN)

        window = max((piece_of(scan, shape, rng) for _ in range(TRIES)), key=share)
        if not share(window):
            raise UsageError(
                f"{scan.name} holds too little specimen. Crop it to the specimen, or give a larger --shape."
            )
        background = in_specimen(
            read_piece(scan, window, shape), specimen.inside(window).reshape(shape), specimen.levels
        )
        return cracked(rng, background, settings, scan.spacing and scan.spacing[-len(shape) :]), window

    return crack_a_piece


def add_cracks(rng: np.random.Generator, pixels: np.ndarray, settings: Settings) -> Labelled:
    return cracked(rng, measured(pixels), settings)


def cracked(rng: np.random.Generator, background: Background, settings: Settings, voxel: Voxel = None) -> Labelled:
    shape, inside = background.pixels.shape, background.inside
    places = (rng.beta(4, 4, (1000, len(shape))) * shape).astype(int)
    if inside is not None and (hits := inside[tuple(places.T)]).any():
        places = places[hits]
    return _impressed(rng, background, _any_cracks(rng, shape, places, settings, voxel), settings)


def _impressed(rng: np.random.Generator, background: Background, cracks: Crack | None, settings: Settings) -> Labelled:
    if cracks is None:
        return background.pixels.copy(), np.zeros(background.pixels.shape, np.uint8)
    return impress(
        rng,
        background,
        cracks,
        contrast=rng.uniform(*settings.contrast),
        fading=_sometimes(rng, settings.fading),
        filling=_sometimes(rng, settings.filling),
        opaque=rng.random() < 0.5,
    )


def _any_cracks(
    rng: np.random.Generator, shape: tuple[int, ...], places: np.ndarray, settings: Settings, voxel: Voxel
) -> Crack | None:
    count = rng.integers(*settings.cracks, endpoint=True)
    return reduce(or_, (_any_crack(rng, shape, places, settings, voxel) for _ in range(count))) if count else None


def _any_crack(
    rng: np.random.Generator, shape: tuple[int, ...], places: np.ndarray, settings: Settings, voxel: Voxel
) -> Crack:
    return crack(
        rng,
        shape,
        log_uniform(rng, *settings.width),
        model=str(rng.choice(settings.models)),
        normal=settings.normal,
        through=rng.choice(places),
        voxel=voxel,
        scale=log_uniform(rng, *settings.scale) if settings.scale else None,
        hurst=rng.uniform(*settings.hurst),
        branches=int(rng.integers(*settings.branches, endpoint=True)),
        tip=rng.random() < settings.tips,
        variation=_sometimes(rng, settings.variation),
        growth=_sometimes(rng, settings.growth),
        roughening=_sometimes(rng, settings.roughening),
    )


def _sometimes(rng: np.random.Generator, limits: Range) -> float:
    """A range that starts at zero leaves half of the cracks without the trait."""
    return 0.0 if limits[0] == 0 and rng.random() < 0.5 else rng.uniform(*limits)
