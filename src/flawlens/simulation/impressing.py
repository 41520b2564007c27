"""Put a crack into a scan."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import ndtri

from flawlens.blocks import Block, Window, blocks
from flawlens.filters.gaussian import gaussian_taps
from flawlens.simulation.background import Background
from flawlens.simulation.fields import filtered, log_uniform, smooth_field
from flawlens.simulation.noise import noise_like
from flawlens.simulation.widening import Crack

TILE = {2: 1024, 3: 125}
"""The noise and the filling inside a crack repeat after this many voxels."""


def impress(
    rng: np.random.Generator,
    background: Background,
    crack: Crack,
    *,
    contrast: float = 1.0,
    fading: float = 0.0,
    filling: float = 0.0,
    opaque: bool = False,
    blur: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The scan with the crack, in its own data type, and the mask. Beyond the crack's blur, no voxel changes.

    Parameters
    ----------
    contrast
        How far the crack's grey value goes from the material's to that of air.
    fading
        The largest share of the contrast that is lost in places.
    filling
        The share of the crack that debris fills. The mask includes it.
    opaque
        Whether a faint crack is evenly filled. Otherwise the material shows through it.
    """
    pixels, inside = background.pixels.copy(), background.inside
    taps = [gaussian_taps(background.blur if blur is None else blur)] * pixels.ndim
    tile = np.minimum(pixels.shape, TILE[pixels.ndim]).tolist()
    noise = noise_like(rng, tile, background.noise_kernel)
    emptiness = _emptiness(rng, tile, fading, filling) if fading or filling else None

    def blend(block: Block) -> None:
        opening = crack.opening[block.padded]
        if not opening.any():
            return
        opening = np.ascontiguousarray(opening if inside is None else opening * inside[block.padded])
        void = opening if emptiness is None else opening * _repeated(emptiness, block.padded, mirrored=True)
        darkening = filtered(void, taps)[block.core_in_padded]
        replacing = filtered(opening, taps)[block.core_in_padded] if opaque and void is not opening else darkening
        touched = replacing > 1e-4
        aired = contrast * darkening[touched]
        replaced = replacing[touched] if opaque else aired
        values = pixels[block.core][touched] * (1 - replaced)
        values += (replaced - aired) * background.material + aired * background.air
        # Blending removes part of the scan's noise. That part is put back, or a network would learn its lack.
        due = background.noise + aired * (background.noise_in_air - background.noise)
        missing = np.sqrt(np.maximum(due**2 - ((1 - replaced) * background.noise) ** 2, 0))
        values += missing * _repeated(noise, block.core, mirrored=False)[touched]
        pixels[block.core][touched] = fitted_to(values, pixels.dtype)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(blend, blocks(pixels.shape, _block_shape(pixels.shape), len(taps[0]) // 2)))
    return pixels, (crack.mask if inside is None else crack.mask & inside).astype(np.uint8)


def fitted_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _emptiness(rng: np.random.Generator, shape: list[int], fading: float, filling: float) -> np.ndarray:
    emptiness = np.ones((1,) * len(shape), np.float32)
    if fading:
        field = smooth_field(rng, shape, [log_uniform(rng, 12, 60)] * len(shape))
        field *= -0.4 * fading
        field += 1 - fading / 2
        emptiness = field.clip(1 - fading, 1, out=field)
    if filling:
        field = smooth_field(rng, shape, [log_uniform(rng, 3, 9)] * len(shape))
        # Interpolation leaves the field a deviation of about 0.8.
        field -= np.float32(0.8 * ndtri(filling) - 0.15)
        field *= 1 / 0.3
        # Debris is looser than the material.
        field.clip(rng.uniform(0.1, 0.4), 1, out=field)
        field *= emptiness
        emptiness = field
    return emptiness


def _block_shape(shape: tuple[int, ...]) -> list[int]:
    """Small enough that most blocks of a large scan hold no crack, and without slivers."""
    return [math.ceil(length / math.ceil(length / (0.75 * TILE[len(shape)]))) for length in shape]


def _repeated(tile: np.ndarray, window: Window, *, mirrored: bool) -> np.ndarray:
    for axis, side in enumerate(window):
        length = tile.shape[axis]
        if side.stop <= length:
            tile = tile[(slice(None),) * axis + (side,)]
        else:
            turns, places = np.divmod(np.arange(side.start, side.stop), length)
            tile = tile.take(np.where(mirrored & (turns % 2 == 1), length - 1 - places, places), axis)
    return tile
