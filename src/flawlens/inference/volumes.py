"""Probability maps for a volume, or for a CT slice: on each level of a pyramid, within the specimen."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from flawlens.blocks import Block, Window, is_blank
from flawlens.errors import ImageError
from flawlens.filters.resampling import covering, enlarged, reduced, scaled, subdivisions
from flawlens.filters.specimen import Specimen, find_specimen
from flawlens.inference.builtin import Filter
from flawlens.inference.card import ModelCard
from flawlens.inference.engine import Engine
from flawlens.inference.normalisation import Standardiser, amplified, by_levels, require_channels, standardiser
from flawlens.inference.prediction import Prediction, network_input
from flawlens.inference.runtimes import Predictor
from flawlens.scan import Pixels, Scan
from flawlens.units import elongations

FAINTEST = 5
"""Probabilities up to this, of 255, are stored as 0, so that sound blocks take no room and are skipped later."""
SHORTEST_LEVEL = 12
"""On a level with no side this long, a sheet cannot be told from a pore."""
WIDE_CONTRAST = 0.2
GAPS = "part of the specimen holds values that are not numbers, and was not inspected"
THINNEST = 3
SMALL_SIDE, SHORTEST_INPUT = 64, 32
FILTER_BYTES = 24
WAITING_BYTES = 18


@dataclass(frozen=True, eq=False)
class Finder:
    """`maps` gives (flaw classes, *window) probabilities for a window of a scan.

    In CT, a wide crack is no brighter than the grey value `brightest_wide`.
    """

    maps: Callable[[Scan, Window], np.ndarray]
    classes: int
    stride: int
    halo: int
    bytes_per_pixel: float
    shared_bytes: float = 0
    brightest_wide: float | None = None


@dataclass(frozen=True, eq=False)
class Coarser:
    """The wide flaws that coarser levels found, on a grid whose voxels are `factors` of this level's."""

    probabilities: Pixels
    factors: tuple[int, ...]

    def add_to(self, maps: np.ndarray, core: Window) -> None:
        window, factors = (slice(0, len(maps)), *core), (1, *self.factors)
        source = covering(window, factors, self.probabilities.shape)
        if not is_blank(self.probabilities, source[1:]) and np.asarray(self.probabilities[source]).any():
            np.maximum(maps, enlarged(self.probabilities, factors, window).astype(np.uint8), out=maps)


def predict_volume(scan: Scan, predictor: Predictor | Filter, card: ModelCard, engine: Engine) -> Prediction:
    """Grey levels and the specimen are found once for the scan, so the size of the blocks changes nothing."""
    if not isinstance(predictor, Filter) and len(scan.grid) != card.geometry.axes:
        raise ImageError(
            f"{scan.name} is a volume, and the model is for 2D images. Give its slices as images."
            if card.geometry.axes == 2
            else f"{scan.name} is a 2D image, and the model is for volumes. Give a volume; "
            "if this is one of its slices, give their folder with --stack."
        )
    if card.normalisation.by_air and card.runtime != "filter" and min(scan.grid) < THINNEST:
        raise ImageError(
            f"{scan.name} is under {THINNEST} voxels thick, too thin for this network. "
            "Give more slices, or give them as images to sheet-filter."
        )
    require_channels(scan, card.normalisation)
    specimen = find_specimen(scan.pixels, scan.spacing) if card.normalisation.by_air else None
    standardise = by_levels(specimen.levels, len(scan.grid)) if specimen else standardiser(scan, card.normalisation)
    flattened = scan
    if isinstance(predictor, Filter):
        assert specimen
        method = predictor.suited_to(specimen.levels, scan.spacing or (1.0,) * len(scan.grid))
        finest = coarse = Finder(partial(_filtered, method), 1, 1, method.halo, FILTER_BYTES)
    elif specimen and card.plan.get("simulate") == "cracks":
        flattened, gain = replace(scan, pixels=specimen.shading.removed_from(scan.pixels)), specimen.shading.gain
        finest = _network(predictor, card, scan, amplified(standardise, gain))
        # Wide cracks are told by their plain grey, so coarse levels keep their shading and contrast.
        coarse = _network(predictor, card, scan, standardise)
    else:
        finest = coarse = _network(predictor, card, scan, standardise)
    if specimen:
        coarse = replace(coarse, brightest_wide=specimen.levels.material - WIDE_CONTRAST * specimen.levels.contrast)
    coarser = _wide_flaws(scan, coarse, card.levels[1:], engine, 1)
    function = partial(_finest_block, flattened, finest, coarser, specimen)
    doubts = (*standardise.doubts, *([GAPS] if specimen and specimen.has_gaps else []))
    return Prediction(_stage(engine, "flaws", function, scan, finest, finest.halo), scan.spacing, doubts)


def _network(predictor: Predictor, card: ModelCard, scan: Scan, standardise: Standardiser) -> Finder:
    geometry, classes, in_cubes = card.geometry, len(card.classes) - 1, card.normalisation.by_air
    growth = math.prod(subdivisions(scan.spacing, len(scan.grid))) if in_cubes else 1
    # An ONNX runtime takes one block at a time, so the others hold only their input and output.
    shared = max(geometry.bytes_per_pixel - WAITING_BYTES * max(scan.channels, classes), 0) * (card.runtime == "onnx")
    maps = partial(_predicted, predictor, standardise, geometry.stride, in_cubes)
    return Finder(maps, classes, geometry.stride, geometry.halo, geometry.bytes_per_pixel * growth, shared * growth)


def _stage(engine: Engine, name: str, function: Callable, scan: Scan, finder: Finder, halo: int) -> Pixels:
    return engine.array(
        name,
        function,
        scan.grid,
        np.uint8,
        leading=(finder.classes,),
        stride=finder.stride,
        halo=halo,
        bytes_per_pixel=finder.bytes_per_pixel,
        shared_bytes=finder.shared_bytes,
    )


def _wide_flaws(finer: Scan, finder: Finder, levels: tuple[int, ...], engine: Engine, above: int) -> Coarser | None:
    """`finer` is the scan reduced by `above`. Long voxels are reduced less, so that levels tend towards cubes."""
    if not levels:
        return None
    lengths = elongations(finer.spacing, len(finer.grid))
    factors = tuple(max(1, round(levels[0] / above / length)) for length in lengths.tolist())
    grid = [math.ceil(length / factor) for length, factor in zip(finer.grid, factors, strict=True)]
    if max(grid) < SHORTEST_LEVEL:
        return None
    channels = finer.shape[len(grid) :]
    pixels = engine.array(
        f"level {levels[0]}",
        partial(_reduced_block, finer.pixels, (*factors, *[1] * len(channels))),
        (*grid, *channels),
        np.float32,
        bytes_per_pixel=math.prod(factors) * (2 * finer.dtype.itemsize + 4),
    )
    scan = replace(finer, pixels=pixels, spacing=tuple((lengths * factors).tolist()))
    function = partial(_coarse_block, scan, finder, _wide_flaws(scan, finder, levels[1:], engine, levels[0]))
    halo = finder.halo + max(finder.stride, 2)
    return Coarser(_stage(engine, f"flaws on level {levels[0]}", function, scan, finder, halo), factors)


def _reduced_block(pixels: Pixels, factors: tuple[int, ...], block: Block) -> np.ndarray:
    return reduced(np.asarray(pixels[scaled(block.core, factors)]), factors)


def _coarse_block(scan: Scan, finder: Finder, coarser: Coarser | None, block: Block) -> np.ndarray | None:
    maps = _as_bytes(finder.maps(scan, block.padded))
    if finder.brightest_wide is not None:  # A thin crack is a faint smear here, which would be marked too wide.
        maps *= scan.pixels[block.padded] < finder.brightest_wide
    maps = _thick_parts(maps)[:, *block.core_in_padded]
    if coarser:
        coarser.add_to(maps, block.core)
    return maps if maps.any() else None


def _thick_parts(maps: np.ndarray) -> np.ndarray:
    """A grey opening: what is under three voxels thick is left to the finer level, which outlines it better."""
    for extreme in (np.minimum, np.maximum):
        before = maps.copy()
        for axis in range(1, maps.ndim):
            target, source = np.moveaxis(maps, axis, 0), np.moveaxis(before, axis, 0)
            extreme(target[1:], source[:-1], out=target[1:])
            extreme(target[:-1], source[1:], out=target[:-1])
    return maps


def _finest_block(
    scan: Scan, finder: Finder, coarser: Coarser | None, specimen: Specimen | None, block: Block
) -> np.ndarray | None:
    inside = specimen.inside(block.core) if specimen else None
    if inside is not None and not inside.any():
        return None
    if inside is not None and scan.dtype.kind == "f":
        inside = inside & np.isfinite(scan.pixels[block.core])
    maps = _as_bytes(finder.maps(scan, block.padded))[:, *block.core_in_padded]
    if coarser:
        coarser.add_to(maps, block.core)
    if inside is not None:
        maps = maps * inside
    return maps if maps.any() else None


def _as_bytes(maps: np.ndarray) -> np.ndarray:
    rows = cv2.convertScaleAbs(maps.reshape(-1, maps.shape[-1]), alpha=255)
    return cv2.threshold(rows, FAINTEST, 0, cv2.THRESH_TOZERO, dst=rows)[1].reshape(maps.shape)


def _filtered(method: Callable[[np.ndarray], np.ndarray], scan: Scan, window: Window) -> np.ndarray:
    return method(np.asarray(scan.pixels[window]))[None]


def _predicted(
    predictor: Predictor, standardise: Standardiser, stride: int, in_cubes: bool, scan: Scan, window: Window
) -> np.ndarray:
    factors = subdivisions(scan.spacing if in_cubes else None, len(window))
    is_small = max(scan.grid) <= SMALL_SIDE
    if max(factors) > 1:
        scan = replace(scan, pixels=enlarged(scan.pixels, factors, scaled(window, factors)))
        window = tuple(slice(0, length) for length in scan.grid)
    batch = network_input(scan, window, standardise, stride)
    if in_cubes and is_small:  # A coarse level would be all border, where the network sees sound material.
        batch = np.pad(batch, [(0, 0)] * 2 + [(0, max(SHORTEST_INPUT - n, 0)) for n in batch.shape[2:]], "symmetric")
    maps = predictor(batch)[0]
    return reduced(maps[:, *(slice(side.stop - side.start) for side in window)], (1, *factors))
