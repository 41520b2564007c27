"""The plane that best fits the mid-surface of each flaw in a volume."""

import numpy as np

MIN_FLATNESS = 1.5
"""A mid-surface has an orientation when it spreads this much further in two directions than in the third."""
RIBBON = 50
"""The scan's faces bias the fit unless the variance between them is this many times that about the plane."""
STRETCH, NO_VARIANCE = 1000, 1e-6


def dip_and_azimuth(spread: np.ndarray, surfaces: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """In degrees, or NaN. Per flaw: its covariance, its surface facing along each axis, and the axes that it spans.

    A scan of few slices cuts a ribbon out of a winding crack, and the plane nearest to a ribbon is the slice itself.
    Stretching the axis of such a cut leaves only distances within the slices to count. A crack that does lie along
    the slices is told by the way its surface faces.
    """
    normal, variances = _fit(spread, np.ones(spans.shape))
    between = np.where(spans, np.diagonal(spread, axis1=1, axis2=2), np.inf)
    cut = (between == between.min(axis=1, keepdims=True)) & (between < RIBBON * variances[:, :1])
    rows = np.flatnonzero(cut.any(axis=1))
    of_ribbon, ribbon_variances = _fit(spread[rows], np.where(cut[rows], STRETCH, 1))
    cosines = np.sqrt(surfaces[rows] / np.maximum(surfaces[rows].sum(axis=1, keepdims=True), 1))
    plain_error, ribbon_error = ((abs(abs(each) - cosines) * cut[rows]).sum(1) for each in (normal[rows], of_ribbon))
    better = ribbon_error < plain_error
    normal[rows[better]], variances[rows[better]] = of_ribbon[better], ribbon_variances[better]

    z, y, x = (normal * np.where(normal[:, :1] < 0, -1, 1) + 0).T
    dip = np.degrees(np.arctan2(np.hypot(y, x), z))
    azimuth = np.degrees(np.arctan2(0 - y, x)).round(2) % np.where(z == 0, 180, 360)
    flat = variances[:, 1] > MIN_FLATNESS**2 * variances[:, 0] + NO_VARIANCE
    has_tilt = flat & (between > NO_VARIANCE).all(axis=1)  # One slice shows none.
    return np.where(has_tilt[:, None], np.column_stack([dip, azimuth]), np.nan)


def _fit(spread: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals, and the principal variances after stretching, in rising order."""
    variances, axes = np.linalg.eigh(spread * stretch[:, :, None] * stretch[:, None])
    normal = axes[:, :, 0] * stretch
    return (normal / np.linalg.norm(normal, axis=1, keepdims=True)).round(6), variances
