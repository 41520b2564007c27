"""Find copies of one picture: saved again, resized, brightened, shifted, mirrored or turned by quarter turns.

Pictures are compared by their fine detail, with each area counting alike. Two strips or sections that share their
large-scale look, but not their grain and dust, are therefore different pictures.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.problems import Problems, counted, some
from flawlens.scan import Scan

COPY = 0.6
"""Correlation of fine detail from which two pictures are near-duplicates."""
ALIKE = 0.35
"""Correlation from which they probably show the same part."""
SIDE, FARTHEST_SHIFT = 96, 12
LARGEST_FAMILY = 100
_TABLES, _WINDOW = 24, 3


@dataclass(frozen=True, eq=False)
class Signature:
    """`detail` is compared pixel by pixel. `spectrum` survives shifts, mirroring and turns, and finds candidates."""

    detail: np.ndarray
    spectrum: np.ndarray


@dataclass(frozen=True, slots=True)
class Match:
    """Two pictures, by their numbers. `everywhere` says that they are in register and differ in no spot."""

    pair: tuple[int, int]
    similarity: float
    turned: bool
    everywhere: bool


def specimen_plane(scan: Scan) -> np.ndarray:
    """The image, or the middle slice of a volume, without a data bar."""
    pixels = np.asarray(scan.pixels[scan.shape[0] // 2] if len(scan.grid) == 3 else scan.pixels[...])
    return pixels[: len(pixels) - scan.databar_rows]


def signature(plane: np.ndarray) -> Signature:
    small = _reduced(plane[..., 1] if plane.ndim == 3 else plane)
    detail = small - cv2.GaussianBlur(small, (0, 0), 1.5)
    # Edges that run right across the picture belong to the set-up, and are the same for every part.
    detail -= np.median(detail, axis=0)
    detail -= np.median(detail, axis=1)[:, None]
    contrast = cv2.blur(np.abs(detail), (5, 5))
    detail /= contrast + 0.5 * np.median(contrast) + 1e-3 * np.ptp(small) + 1e-20
    amplitudes, band = np.abs(np.fft.rfft2(detail)), np.arange(2, 18)
    folded = (amplitudes[band] + amplitudes[-band])[:, band]
    spectrum = (folded + folded.T)[np.triu_indices(len(band))]
    return Signature((detail * 32).clip(-127, 127).astype(np.int8), spectrum.astype(np.float32))


def find_matches(signatures: Sequence[Signature]) -> list[Match]:
    """Pairs that are at least `ALIKE`. Each picture is compared with a few others only, so the cost is about linear."""
    pairs = _candidates(np.array([signature.spectrum for signature in signatures])).tolist()
    matches = (_compare((first, second), signatures) for first, second in pairs)
    return [match for match in matches if match.similarity >= ALIKE]


def close_matches(matches: Sequence[Match], count: int, least: float) -> list[Match]:
    """The matches among `count` pictures that reach `least`, without those that only show a shared set-up.

    Different parts in one fixture are as alike as copies are. They give themselves away by their number, and in
    such a crowd two pictures count as one only if they agree everywhere.
    """
    close = [match for match in matches if match.similarity >= least]
    families = connected(count, (match.pair for match in close))
    crowd = {number for members in families if is_crowd(members, count) for number in members}
    return [match for match in close if match.everywhere or match.pair[0] not in crowd]


def is_crowd(members: Sequence[int], count: int) -> bool:
    return len(members) > np.clip(count / 3, 2, LARGEST_FAMILY)


def connected(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The sets of two or more numbers below `count` that the pairs join."""
    ends = np.array(list(pairs), int).reshape(-1, 2).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return sharing(connected_components(graph, directed=False)[1].tolist())


def sharing(keys: Iterable[object]) -> list[list[int]]:
    """The positions of each key that occurs more than once. None is no key."""
    positions: dict[object, list[int]] = {}
    for number, key in enumerate(keys):
        positions.setdefault(key, []).append(number)
    return [members for key, members in positions.items() if key is not None and members[1:]]


def links(families: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
    """Pairs that join each family."""
    return [(members[0], other) for members in families for other in members[1:]]


def _regrouped(samples: Sequence[Sample], pairs: Iterable[tuple[int, int]]) -> list[Sample]:
    """The samples, with the groups that the pairs join made into one."""
    samples = list(samples)
    for members in connected(len(samples), [*pairs, *links(sharing(sample.group for sample in samples))]):
        for number in members:
            samples[number] = replace(samples[number], group=samples[members[0]].group)
    return samples


def with_duplicates_grouped(dataset: Dataset) -> Dataset:
    """Put near-duplicates into one group, so that no split separates them. Raises for an unreadable image."""
    problems, samples = Problems(), dataset.samples
    signatures = problems.read_each("Images", lambda sample: signature(specimen_plane(sample.read())), samples)
    problems.raise_first()
    matches = close_matches(find_matches(list(signatures.values())), len(samples), COPY)
    copies = [match.pair for match in matches if len({samples[number].group for number in match.pair}) > 1]
    if not copies:
        return dataset
    names = [samples[number].name for members in connected(len(samples), copies) for number in members]
    note = f"{counted(len(names), 'image')} are near-duplicates, which a split keeps together: {some(names)}."
    return replace(dataset, samples=_regrouped(samples, copies), notes=[*dataset.notes, note])


def _reduced(grey: np.ndarray) -> np.ndarray:
    """`SIDE` pixels square, as floats around zero."""

    def averaged(pixels: np.ndarray, side: int) -> np.ndarray:
        return cv2.resize(pixels, np.minimum(pixels.shape, side)[::-1].tolist(), interpolation=cv2.INTER_AREA)

    if grey.size > 4_000_000 and grey.dtype in (np.uint8, np.uint16):  # Spares a float copy of a large scan.
        grey = averaged(grey, 8 * SIDE)
    small = averaged(np.nan_to_num(grey.astype(np.float32), copy=False, posinf=0, neginf=0), SIDE)
    return cv2.resize(small - small.min(), (SIDE, SIDE))


def _compare(pair: tuple[int, int], signatures: Sequence[Signature]) -> Match:
    one, other = (signatures[number].detail.astype(np.float32) for number in pair)
    one, other = (detail / max(detail.std(), 1e-6) for detail in (one, other))
    views = [view[::down, ::across] for view in (other, other.T) for down in (1, -1) for across in (1, -1)]
    padded = np.pad(one, FARTHEST_SHIFT)
    scores = np.array([cv2.matchTemplate(padded, view, cv2.TM_CCORR) for view in views]) / SIDE**2
    best = int(scores.max(axis=(1, 2)).argmax())
    worst_spot = cv2.blur((one - views[best]) ** 2, (3, 3)).max()
    return Match(pair, min(float(scores.max()), 1), turned=best > 0, everywhere=bool(worst_spot < 1))


def _candidates(spectra: np.ndarray) -> np.ndarray:
    """For each picture, the few most similar among those that sort next to it by random-hyperplane hashes."""
    count = len(spectra)
    if count <= 16:
        return np.column_stack(np.triu_indices(count, 1))
    spectra = spectra / (spectra.mean(axis=1, keepdims=True) + 1e-9)
    spectra = (spectra - spectra.mean(axis=0)) / (spectra.std(axis=0) + 1e-9)
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-9
    rng = np.random.default_rng(0)
    found = []
    for _ in range(_TABLES):
        bits = spectra @ rng.standard_normal((spectra.shape[1], 32), np.float32) > 0
        order = np.argsort(bits @ (1 << np.arange(32)), kind="stable")
        ordered = spectra[order]
        for gap in range(1, _WINDOW + 1):
            cosines = np.einsum("ij,ij->i", ordered[:-gap], ordered[gap:])
            found += [(order[:-gap], order[gap:], cosines), (order[gap:], order[:-gap], cosines)]
    own, other, cosines = map(np.concatenate, zip(*found, strict=True))
    once = np.unique(own * count + other, return_index=True)[1]
    ranked = once[np.lexsort((-cosines[once], own[once]))]
    ranks = np.arange(len(ranked)) - np.searchsorted(own[ranked], own[ranked])
    # A picture with many copies gets more neighbours, or its family would fall apart into the closest few.
    best = ranked[ranks < np.where(cosines[ranked] > 0.8, 10, 3)]
    return np.unique(np.sort(np.column_stack([own[best], other[best]]), axis=1), axis=0)
