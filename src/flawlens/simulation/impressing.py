"""Put a crack into a scan."""

import numpy as np
from scipy.special import ndtri

from flawlens.blocks import Window
from flawlens.simulation.background import Background
from flawlens.simulation.cracks import Crack
from flawlens.simulation.fields import correlated_noise, filtered, gaussian_taps, log_uniform, smooth_field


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
    mask = (crack.mask if inside is None else crack.mask & inside).astype(np.uint8)
    if not mask.any():
        return pixels, mask
    taps = [gaussian_taps(background.blur if blur is None else blur)] * pixels.ndim
    window = _around(mask, len(taps[0]) + 2)
    opening = crack.opening[window] if inside is None else crack.opening[window] * inside[window]
    void = opening * _emptiness(rng, opening.shape, fading, filling) if fading or filling else opening
    darkening = filtered(void, taps)
    replacing = filtered(opening, taps) if opaque and void is not opening else darkening
    touched = replacing > 1e-4
    aired = contrast * darkening[touched]
    replaced = replacing[touched] if opaque else aired
    values = (
        pixels[window][touched] * (1 - replaced) + (replaced - aired) * background.material + aired * background.air
    )
    # Blending takes away part of the scan's noise. Exactly that part is put back, or a network would learn its lack.
    missing = np.sqrt(np.maximum(replaced * (2 - replaced), 0))
    values += background.noise * missing * correlated_noise(rng, touched.shape, background.noise_taps)[touched]
    pixels[window][touched] = fitted_to(values, pixels.dtype)
    return pixels, mask


def fitted_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _emptiness(rng: np.random.Generator, shape: tuple[int, ...], fading: float, filling: float) -> np.ndarray:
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


def _around(mask: np.ndarray, margin: int) -> Window:
    places = [np.flatnonzero(mask.any(tuple(set(range(mask.ndim)) - {axis}))) for axis in range(mask.ndim)]
    return tuple(slice(max(along[0] - margin, 0), along[-1] + margin + 1) for along in places)
