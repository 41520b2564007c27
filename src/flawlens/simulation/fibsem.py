"""FIB-SEM stacks of porous structures: draw a specimen and a microscope, then mill and image section by section."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np
from scipy import ndimage

from flawlens.blocks import Window
from flawlens.scan import Scan
from flawlens.simulation.electrons import Beam
from flawlens.simulation.fibsem_settings import BEHIND, SIDES, Range, Settings, as_stack
from flawlens.simulation.fields import log_uniform
from flawlens.simulation.kinds import Labelled
from flawlens.simulation.sem_approximate import approximate
from flawlens.simulation.sem_dirt import dirtied, mild
from flawlens.simulation.sem_fitting import Appearance, appearance_of
from flawlens.simulation.sem_specimen import GRAIN, PORE, Specimen, phases_in, specimen_of
from flawlens.simulation.sem_transport import monte_carlo
from flawlens.simulation.structures import Model, Structure, grains
from flawlens.units import Spacing, elongations

Drawn = TypeVar("Drawn")

SHAPE = (128, 128, 128)
FRACTIONS: dict[Model, Range] = {"particles": (0.4, 0.75), "fibres": (0.1, 0.3), "cox-spheres": (0.2, 0.6)}
USUAL_FRACTION = (0.2, 0.8)
CELLS_ACROSS = (14, 26)
"""The approximate renderer magnifies grains that were drawn with this diameter."""
BINDER_CHANCE, USUAL_BINDER, SMALLEST_WITH_BINDER = 0.6, (0.1, 0.85), 32
SIZE_DOUBT, SIZE_LIMITS = (1 / 3, 1.5), (6, 400)
FACE_GREY, BLACK = 100, 10
ROWS_AT_ONCE = 64
THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def stack(rng: np.random.Generator, shape: tuple[int, ...], settings: Settings, spacing: Spacing | None) -> Labelled:
    """8-bit sections, and their mask."""
    signal, mask = signals(rng, shape, settings, spacing)
    gain = min(FACE_GREY, (255 - BLACK) / max(np.quantile(signal, 0.998), 1))
    return np.rint(signal * gain + BLACK).clip(0, 255).astype(np.uint8), mask


def like_scan(scan: Scan, settings: Settings) -> Callable[[np.random.Generator, tuple], tuple[Labelled, Window]]:
    """Makes sections that resemble those of a user. None of their pixels goes into them."""
    appearance = appearance_of(scan)
    settings = settings.model_copy(update={"diameter": settings.diameter or fitted_diameters([appearance])})

    def make(rng: np.random.Generator, shape: tuple) -> tuple[Labelled, Window]:
        signal, mask = signals(rng, shape, settings, scan.spacing and scan.spacing[-len(shape) :])
        return (appearance.matched(signal, rng.uniform(*settings.matching)), mask), ()

    return make


def fitted_diameters(appearances: Sequence[Appearance]) -> Range:
    """A wide range, since a section shows the size of its grains only roughly, and the largest best."""
    sizes = np.percentile([each.size for each in appearances], [20, 80]) * SIZE_DOUBT
    smallest, largest = sizes.clip(*SIZE_LIMITS).round().tolist()
    return smallest, largest


def signals(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    settings: Settings,
    spacing: Spacing | None,
    threads: int = THREADS,
) -> Labelled:
    """The detector's signal, which is about 1 on the cut face, and the mask. The mask drifts with its section."""
    grid, spacing = as_stack(shape, spacing)
    voxel, size = elongations(spacing, 3), log_uniform(rng, *settings.diameters(spacing))
    specimen, tones = _specimen(rng, voxel * grid, size, settings)
    beam = _beam(rng, settings, min(spacing) * 1e6, size)
    if settings.renderer == "monte-carlo":
        render = monte_carlo(rng, specimen, beam, settings.electrons)
    else:
        render = approximate(specimen, beam, rng.uniform(*settings.edge_brightening))
    backscatter = mild(rng, settings.backscatter)
    drift = rng.normal(0, mild(rng, settings.drift), (grid[0], 2)).cumsum(0)
    signal, phases, tone = np.empty(grid, np.float32), np.empty(grid, np.uint8), np.empty(grid, np.float32)

    def image(strip: tuple[int, int], own: np.random.Generator) -> None:
        z, part = strip[0], slice(strip[1], strip[1] + ROWS_AT_ONCE)
        rows, columns = ((np.arange(grid[axis]) + 0.5 + drift[z, axis - 1]) * voxel[axis] for axis in (1, 2))
        section = z * voxel[0], rows[part], columns
        secondary, backscattered = render(own, *section)
        signal[z, part] = secondary + backscatter * (backscattered - secondary)
        phases[z, part] = phases_in(specimen, *section)
        cells = np.ix_(*(np.floor_divide(along, specimen.zoom).astype(int).ravel() for along in section))
        tone[z, part] = tones.take(np.ravel_multi_index(cells, tones.shape, mode="clip"))[0]

    strips = [(z, row) for z in range(grid[0]) for row in range(0, grid[1], ROWS_AT_ONCE)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(image, strips, rng.spawn(len(strips))))
    signal = dirtied(rng, signal, phases == GRAIN, tone / 127 - 1, settings, size)
    mask = phases != PORE if settings.binder_is_solid else phases == GRAIN
    return signal.reshape(shape), mask.view(np.uint8).reshape(shape)


def _specimen(
    rng: np.random.Generator, extent: np.ndarray, size: float, settings: Settings
) -> tuple[Specimen, np.ndarray]:
    """Also a value from 1 to 255 for the grain nearest to each cell."""
    exact = settings.renderer == "monte-carlo"
    zoom = 1 if exact else max(size / rng.uniform(*CELLS_ACROSS), 1)
    behind = np.clip(2 * size, *BEHIND) if exact else 2.5 * size
    box = np.maximum(np.add(extent, (behind, 0, 0)), (0, 0, size + zoom))
    model = _one_of(rng, settings.possible_models())
    structure = Structure(
        model=model,
        fraction=rng.uniform(*settings.fraction or FRACTIONS.get(model, USUAL_FRACTION)),
        diameter=size / zoom,
        distribution=settings.distribution,
        **{name: rng.uniform(*getattr(settings, name)) for name in ("spread", "aspect", "curl", "cluster_size")},
    )
    numbers = grains(rng, tuple(np.ceil(box / zoom).astype(int).tolist()), structure)
    solid, tones = numbers > 0, ndimage.maximum_filter(numbers, 3)
    if model == "particles" and settings.fraction is None:
        # Real particles meet in creases more often than face to face.
        solid &= (tones == numbers) | (tones < rng.uniform(0, 300))
    has_binder = size >= SMALLEST_WITH_BINDER and settings.fraction is None and rng.random() < BINDER_CHANCE
    binder = rng.uniform(*settings.binder or (USUAL_BINDER if has_binder else (0, 0)))
    return specimen_of(rng, solid, zoom=zoom, binder=binder, size=size), np.where(numbers, numbers, tones)


def _beam(rng: np.random.Generator, settings: Settings, pixel: float, size: float) -> Beam:
    side_y, side_x = np.multiply(SIDES[_one_of(rng, settings.detector)], rng.uniform(0.3, 0.9))
    return Beam(
        material=_one_of(rng, settings.material),
        energy=rng.uniform(*settings.energy),
        pixel=pixel,
        tilt=rng.uniform(*settings.tilt),
        detector=(side_y, side_x),
        extraction=rng.uniform(*settings.extraction),
        extraction_depth=size * log_uniform(rng, 0.3, 3),
    )


def _one_of(rng: np.random.Generator, choices: Sequence[Drawn]) -> Drawn:
    return choices[int(rng.integers(len(choices)))]
