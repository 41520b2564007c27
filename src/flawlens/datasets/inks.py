"""Tell the values that a person meant, the inks, from the blends that soft brushes, resizing and JPEG add."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np

from flawlens.datasets.paint import COLOUR, FEW, MAX_NUMBER, WHITE, Census, lowest_and_highest, runs, to_codes, to_rgb

MAX_INKS = 24
SAME_INK = 48
"""Largest difference in any channel between two shades of one ink."""
YCBCR = np.array([[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]])
COLOUR_NAMES = {
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "grey": (128, 128, 128),
    "red": (230, 0, 0),
    "green": (0, 200, 0),
    "blue": (0, 30, 230),
    "yellow": (255, 255, 0),
    "cyan": (0, 230, 255),
    "magenta": (255, 0, 255),
    "orange": (255, 140, 0),
    "purple": (128, 0, 160),
    "brown": (140, 85, 40),
    "pink": (255, 170, 200),
}


def colour_name(code: int) -> str:
    rgb = to_rgb(np.array(code)).astype(int)
    return min(COLOUR_NAMES, key=lambda name: np.square(rgb - COLOUR_NAMES[name]).sum())


def is_blended(census: Census) -> bool:
    if census.lossy or census.lifted:
        return census.lossy
    codes = census.codes
    if codes[-1] == len(codes) - 1 < WHITE - SAME_INK:  # Numbers without a gap, one for each class or flaw.
        return False
    mostly_flat = (census.flat > 0.3 * census.pixels).sum()
    if codes[-1] < FEW or ((codes > WHITE) & (codes < COLOUR)).any() or mostly_flat > max(MAX_INKS, len(codes) / 2):
        return False
    thin = (codes > MAX_NUMBER) & (census.flat < 0.05 * census.pixels)
    if thin.sum() > MAX_INKS or (thin & (census.sloping > 0.5 * census.pixels)).any():
        return True
    rgb = to_rgb(codes)
    return any(
        ((_apart(rgb, rgb[index]) <= 12) & (census.pixels > census.pixels[index])).any()
        for index in np.flatnonzero(thin)
    )


def find_inks(census: Census, expected: Iterable[int]) -> np.ndarray:
    """The codes that fill flat areas, and then the extremes that only thin lines reach.

    An ink near an `expected` code, or near black or white, is taken to be that code.
    """
    if census.lifted:
        return _lifted_inks(census)
    rgb = to_rgb(census.codes).astype(float)
    inks: list[np.ndarray] = []
    free = np.ones(len(rgb), bool)

    def take(index: np.intp) -> None:
        inks.append(rgb[index])
        free[_apart(rgb, rgb[index]) <= SAME_INK] = False

    for index in np.argsort(-census.flat)[:1000]:
        if free[index] and (not inks or census.flat[index] >= 9):
            shades = _apart(rgb, rgb[index]) <= 12
            if not inks or census.flat[shades].sum() > 0.2 * census.pixels[shades].sum():
                take(index)
    while len(inks) <= MAX_INKS:
        unexplained = np.where(free, _distance_from_blends(rgb, inks), 0)
        if census.lossy:
            unexplained[_distance_from_fringes(rgb, inks) < 60] = 0
        if unexplained.max() < (70 if census.lossy else 110):
            break
        take((census.pixels * (unexplained >= 0.97 * unexplained.max())).argmax())

    known = to_rgb(np.array([*expected, 0, WHITE]))
    for number, ink in enumerate(inks):
        distances = _apart(known, ink)
        is_faint_white = len(inks) == 2 and np.ptp(ink) < 8 and ink[0] > (192 if census.lossy else 128)
        if distances.min() <= (100 if is_faint_white else 31):
            inks[number] = known[distances.argmin()]
    return np.unique(to_codes(np.array(inks).astype(np.uint8)).astype(np.int64))


def nearest_ink(codes: np.ndarray, inks: np.ndarray) -> np.ndarray:
    """The index of the ink nearest to each code."""
    offsets = to_rgb(codes).astype(np.int32)[:, None] - to_rgb(inks)
    return np.square(offsets).sum(axis=-1).argmin(axis=1).astype(np.uint8)


def snap(codes: np.ndarray, inks: np.ndarray) -> np.ndarray:
    """The index of each pixel's ink."""
    values, lengths = runs(codes)
    distinct, place = np.unique(values, return_inverse=True)
    index = np.repeat(nearest_ink(distinct, inks)[place], lengths).reshape(codes.shape)
    if len(inks) > 2 and inks[-1] <= WHITE and index.ndim == 2:
        # A soft edge from black to white passes through grey, which must not become a ring of the grey class.
        low, high = lowest_and_highest(index)
        ring = (low < index) & (index < high)
        level = to_rgb(codes[ring])[:, 1]
        index[ring] = np.where(2 * level.astype(int) > inks[low[ring]] + inks[high[ring]], high[ring], low[ring])
    return index


def _lifted_inks(census: Census) -> np.ndarray:
    """The hues that fill areas, and those of thin lines unless they are rare or could come from mixing the others."""
    rgb, edges = to_rgb(census.codes), census.pixels - census.flat
    painted = _apart(rgb, np.zeros(3)) > 127
    chosen: list[int] = []
    for index in sorted(np.flatnonzero(painted), key=lambda index: -census.pixels[index]):
        mixes = [np.maximum(rgb[first], rgb[second]) for first in chosen for second in chosen]
        is_mix = any(_apart(rgb[index], mix) <= 128 for mix in mixes)
        fills = census.flat[index] >= max(9, 0.3 * census.pixels[index])
        if fills or (not is_mix and edges[index] >= 0.03 * edges[painted].sum()):
            chosen.append(int(index))
    return np.unique([0, *census.codes[chosen]])


def _apart(rgb: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return np.abs(rgb.astype(float) - colour).max(axis=-1)


def _distance_from_fringes(rgb: np.ndarray, inks: list[np.ndarray]) -> np.ndarray:
    """JPEG blurs hue more than brightness, so at an edge each is a blend of its own, cut off to what RGB can show."""
    from scipy.spatial import KDTree

    ringing = np.linspace(-0.2, 1.2, 17)
    shares = np.array([(brightness, hue, hue) for brightness in ringing for hue in np.linspace(0, 1, 17)])
    pairs = combinations_with_replacement(np.array(inks) @ YCBCR, 2)
    fringes = np.concatenate([first + shares * (second - first) for first, second in pairs]) @ np.linalg.inv(YCBCR)
    return KDTree(fringes.clip(0, WHITE)).query(rgb, p=np.inf)[0]


def _distance_from_blends(rgb: np.ndarray, inks: list[np.ndarray]) -> np.ndarray:
    """How far each colour is from anything that mixing two inks can give."""
    nearest = np.full(len(rgb), np.inf)
    for number, first in enumerate(inks):
        for second in inks[number:]:
            along = second - first
            share = ((rgb - first) @ along / max(along @ along, 1)).clip(0, 1)
            nearest = np.minimum(nearest, _apart(rgb, first + share[:, None] * along))
    return nearest
