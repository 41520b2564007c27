"""The two flaws that lie closest, edge to edge, without comparing all with all."""

from itertools import chain

import numpy as np

from flawlens.measure.rules.flaws import Flaws

AT_ONCE = 512


def closest_pair(flaws: Flaws, chosen: np.ndarray, pitch: np.ndarray, reach: float) -> tuple[float, list[int]] | None:
    """The gap between the closest two of the `chosen` flaws and their numbers, if it is less than `reach`."""
    if len(chosen) < 2:
        return None
    from scipy.spatial import KDTree

    radii = np.linalg.norm((flaws.stop - flaws.start)[chosen] * pitch, axis=1) / 2
    order = np.argsort(radii, kind="stable")
    chosen, radii = chosen[order], radii[order]
    start, stop = flaws.start[chosen] * pitch, flaws.stop[chosen] * pitch
    middles = (start + stop) / 2
    tree = KDTree(middles)
    best = None

    def try_pairs(one: np.ndarray, other: np.ndarray) -> None:
        nonlocal best, reach
        # The gap between two boxes is never wider than that between the flaws in them.
        least = np.linalg.norm(np.maximum(start[one] - stop[other], start[other] - stop[one]).clip(0), axis=1)
        for pair in np.argsort(least, kind="stable"):
            if least[pair] >= reach * (1 - 1e-9):
                break
            numbers = [int(chosen[one[pair]]), int(chosen[other[pair]])]
            gap = _gap(flaws, numbers, pitch, float(least[pair]))
            if gap < reach * (1 - 1e-9):
                best, reach = (gap, numbers), gap

    # The two closest middles narrow the search, however wide the limit is.
    spans, nearest = tree.query(middles, 2)
    try_pairs(*nearest[spans[:, 1].argmin()][:, None])
    for some in np.array_split(np.arange(len(chosen)), 1 + len(chosen) // AT_ONCE):
        if not reach:
            break
        # Each flaw looks for those no larger than itself, which bounds how far off their middles can be.
        around = tree.query_ball_point(middles[some], 2 * radii[some] + reach)
        one, other = np.repeat(some, list(map(len, around))), np.fromiter(chain.from_iterable(around), int)
        try_pairs(one[other < one], other[other < one])
    return best


def _gap(flaws: Flaws, numbers: list[int], pitch: np.ndarray, between_boxes: float) -> float:
    from scipy.spatial import KDTree

    one, other = map(flaws.pixels, numbers)
    if one is None or other is None:
        return between_boxes
    # Two pixels are closest at their corners.
    offsets = np.indices((2,) * len(pitch)).reshape(len(pitch), -1).T
    few, many = sorted((one, other), key=len)
    tree = KDTree(few * pitch)
    spans = tree.query(many * pitch)[0]
    many = many[spans <= spans.min() + np.linalg.norm(pitch)]
    corners = [(pixels[:, None] + offsets).reshape(-1, len(pitch)) * pitch for pixels in (few, many)]
    return float(KDTree(corners[1]).query(corners[0])[0].min())
