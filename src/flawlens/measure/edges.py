"""Recognise a class that forms a band along an edge, and measure its width."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.findings import Band, Finding
from flawlens.measure.labelling import Regions, find_regions
from flawlens.measure.moments import degrees, direction, moments, pitch_and_unit, projected
from flawlens.measure.profiles import Profile, across, cut_profile
from flawlens.measure.runs import Runs, connect
from flawlens.scan import Pixels
from flawlens.units import Spacing

# What it takes to be a band.
MIN_SPAN = 0.6  # of the way across the image, along the edge
MIN_COVER = 0.4  # of the band's length, outside gaps
MIN_SHARE = 0.7  # of the class's area
MIN_FILL = 0.7  # of the space between the two faces
MIN_ELONGATION = 2.5  # length over typical width
MIN_WIDTH_PX = 3
MIN_PIECE = 0.005  # of the way across the image: smaller specks alone make no band
MAX_SCATTER = 0.2  # of the straighter face about the edge line, in typical widths

FITTED_CUTS = 1000


@dataclass(frozen=True)
class _Edge:
    """The line along the straighter face: its `angle`, its `offset` from the image's corner, and the face's
    `scatter` about it. The band lies towards greater offsets when `side` is 1, and towards lesser when it is -1."""

    angle: float
    offset: float
    scatter: float
    side: int


def measure_bands(mask: Pixels, findings: Sequence[Finding] | None = None, *, spacing: Spacing | None) -> list[Band]:
    """The width profile of each class of `mask` (y, x) that runs along a straight edge; at most one per class.

    Width is measured at right angles to the edge, from one face of the band to the other. A gap has width zero,
    unless another class, such as a crack, has made it. The mask's `findings` only save time, when they are small.
    """
    if findings is not None and not _may_form_bands(findings, mask.shape):
        return []
    regions = find_regions(mask)
    present = np.flatnonzero(np.bincount(regions.class_number)).tolist()
    bands = (_band(regions, number, mask.shape, spacing) for number in present)
    return [band for band in bands if band is not None]


def _may_form_bands(findings: Sequence[Finding], grid: tuple[int, ...]) -> bool:
    sizes = (sum(finding.stop) - sum(finding.start) for finding in findings)
    return sum(size for size in sizes if size >= MIN_PIECE * min(grid)) >= MIN_SPAN * MIN_COVER * min(grid)


def _band(regions: Regions, class_number: int, grid: tuple[int, ...], spacing: Spacing | None) -> Band | None:
    pitch, unit = pitch_and_unit(spacing)
    own = regions.class_number == class_number
    runs, flaw = regions.runs[own], np.unique(regions.region[own], return_inverse=True)[1]
    members, angle, breadth = _main_line(runs, flaw, pitch)
    if MIN_ELONGATION * breadth > np.hypot(*(pitch * grid)):
        return None
    # The first fit finds the edge; the second repeats it on cuts at the right angle, without what lies off the edge.
    for _ in range(2):
        if runs.length[members].sum() < MIN_SHARE * runs.length.sum():
            return None
        profile = cut_profile(runs[members], angle, pitch)
        if profile.met.sum() < MIN_ELONGATION * MIN_WIDTH_PX:
            return None
        edge = _fit_edge(profile)
        angle, depth = edge.angle, edge.side * _typical_width(profile) / 2
        members = _reaching(runs, flaw, across(angle) * pitch, *sorted([edge.offset, edge.offset + depth]))
    area = runs.length[members].sum() * pitch.prod()
    if area < MIN_SHARE * runs.length.sum() * pitch.prod():
        return None
    # Profiles run from left to right, or from top to bottom.
    profile = cut_profile(runs[members], (angle + 0.75 * np.pi) % np.pi - 0.75 * np.pi, pitch)
    if not _is_band(profile, edge, area, grid):
        return None

    whole = _whole_cuts(profile, grid)
    widths = _bridged_widths(profile, whole, regions, class_number)
    length = len(widths) * profile.step
    measures = {
        f"width_mean_{unit}": widths.mean(),
        f"width_deviation_{unit}": widths.std(),
        f"width_p95_{unit}": np.percentile(widths, 95),
        f"width_max_{unit}": widths.max(),
        "area_per_length_mm2_per_mm" if spacing else "area_per_length_px": (
            _area_between(runs[members], profile, whole) / length
        ),
        f"length_{unit}": length,
        "gap_fraction": np.mean(widths == 0),
        "orientation_deg": degrees(angle),
    }
    # Counted from where the image begins, so that a place can be found again and two masks can be compared.
    positions = profile.positions[whole] - np.minimum(direction(profile.angle) * pitch * grid, 0).sum()
    return Band(class_number, unit, positions, widths, {name: float(value) for name, value in measures.items()})


def _main_line(runs: Runs, flaw: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A first guess at members, angle and breadth: the class's main axis, refitted without the flaws far from it."""
    members = np.ones(len(runs), bool)
    for _ in range(4):
        angle = float(moments(runs[members], np.zeros(members.sum(), np.int64), pitch).angle[0])
        along = across(angle) * pitch
        offsets = np.mean(projected(runs, along), axis=0) + along.sum() / 2
        low, high = np.quantile(offsets, [0.25, 0.75], weights=runs.length, method="inverted_cdf")
        members, before = _reaching(runs, flaw, along, low, high), members
        if np.array_equal(members, before):
            break
    return members, angle, 2 * (high - low)


def _reaching(runs: Runs, flaw: np.ndarray, along: np.ndarray, low: float, high: float) -> np.ndarray:
    """The runs of every flaw that reaches between the offsets `low` and `high`, give or take a pixel."""
    least, greatest = np.array(projected(runs, along)) + along.sum() / 2
    pixel = np.hypot(*along)
    return np.bincount(flaw, (greatest >= low - pixel) & (least <= high + pixel))[flaw] > 0


def _fit_edge(profile: Profile) -> _Edge:
    cuts, edges = np.flatnonzero(profile.met), []
    cuts = cuts[:: len(cuts) // FITTED_CUTS + 1]
    for side, face in zip((1, -1), profile.faces[:, cuts], strict=True):
        slope, intercept, scatter = _robust_line(profile.positions[cuts], face, tolerance=profile.step)
        turn = float(np.arctan(slope))
        edges.append(_Edge(profile.angle + turn, intercept * np.cos(turn), scatter, side))
    return min(edges, key=lambda edge: edge.scatter)


def _robust_line(x: np.ndarray, y: np.ndarray, *, tolerance: float) -> tuple[float, float, float]:
    """Slope, intercept and scatter. The median slope of pairs picks the points for a least-squares fit."""
    third = len(x) // 3
    slope = np.median((y[third:] - y[:-third]) / (x[third:] - x[:-third]))
    intercept = np.median(y - slope * x)
    for _ in range(2):
        misses = np.abs(y - slope * x - intercept)
        scatter = 1.4826 * np.median(misses)
        near = misses <= 3 * scatter + tolerance
        spread = x[near] - x[near].mean()
        slope = (spread * y[near]).sum() / (spread**2).sum()
        intercept = np.mean(y[near] - slope * x[near])
    return float(slope), float(intercept), float(scatter)


def _typical_width(profile: Profile) -> float:
    return float(np.median(profile.widths[profile.met]))


def _is_band(profile: Profile, edge: _Edge, area: float, grid: tuple[int, ...]) -> bool:
    length, width = len(profile.positions) * profile.step, _typical_width(profile)
    pixel = np.hypot(*(across(profile.angle) * profile.pitch))
    way_across = 1 / (np.abs(direction(profile.angle)) / (profile.pitch * grid)).max()
    # A stubby band must be nearly solid, or a phase of a porous material would pass for one.
    fill = max(MIN_FILL, 1 - 0.03 * length / width)
    return bool(
        length >= max(MIN_SPAN * way_across, MIN_ELONGATION * width)
        and width >= MIN_WIDTH_PX * pixel
        and profile.met.mean() >= MIN_COVER
        and area >= fill * profile.widths.sum() * profile.step
        and edge.scatter <= MAX_SCATTER * width
    )


def _beyond_faces(profile: Profile) -> np.ndarray:
    """The pixels just outside both faces, on the axes (face, cut, y or x). Across a gap the faces run straight on."""
    faces = [np.interp(profile.positions, profile.positions[profile.met], face[profile.met]) for face in profile.faces]
    return np.stack(
        [profile.pixels_at(faces[0] - profile.step / 100), profile.pixels_at(faces[1] + profile.step / 100)]
    )


def _whole_cuts(profile: Profile, grid: tuple[int, ...]) -> slice:
    """Leave out the ends where a tilted band leaves the image, unless the band lies along the image's border."""
    # Where a hole or a crack meets the border, only the usual place of a face shows that the cut is incomplete.
    usual = [np.full(len(face), np.nanmedian(face)) for face in profile.faces]
    probes = np.stack([*_beyond_faces(profile), *map(profile.pixels_at, usual)])
    whole = np.flatnonzero(((probes >= 0) & (probes < grid)).all(axis=(0, 2)))
    return slice(whole[0], whole[-1] + 1) if 2 * len(whole) > len(profile.positions) else slice(0, None)


def _bridged_widths(profile: Profile, cuts: slice, regions: Regions, class_number: int) -> np.ndarray:
    """Widths at `cuts`, interpolated over the short stretches where another class breaks through a face."""
    beyond = _beyond_faces(profile)
    probes = np.concatenate([beyond, beyond.sum(axis=0, keepdims=True) // 2])
    run, found = regions.runs.find(probes @ (regions.runs.stride, 1))
    other = found & (regions.class_number[run] != class_number)
    broken = (other[0] | other[1] | (other[2] & ~profile.met))[cuts]
    joined = np.flatnonzero(broken[1:] & broken[:-1])
    stretch = connect(len(broken), joined, joined + 1)
    sound = ~broken | (np.bincount(stretch)[stretch] * profile.step > _typical_width(profile))
    return np.interp(np.arange(len(sound)), np.flatnonzero(sound), profile.widths[cuts][sound])


def _area_between(runs: Runs, profile: Profile, cuts: slice) -> float:
    """The area of the band's own pixels, so without its holes, from the first of `cuts` to the last."""
    along = direction(profile.angle) * profile.pitch
    least, greatest = np.array(projected(runs, along)) + along.sum() / 2
    low, high = profile.positions[cuts][[0, -1]] + np.array([-0.5, 0.5]) * profile.step
    half = max(abs(along[1]), 1e-6 * profile.step) / 2
    share = (np.clip(greatest + half, low, high) - np.clip(least - half, low, high)) / (greatest - least + 2 * half)
    return float(share @ runs.length * profile.pitch.prod())
