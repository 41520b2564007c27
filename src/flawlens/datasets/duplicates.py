"""Find copies of one picture: saved again, resized, brightened, flipped or turned by quarter turns.

Pictures are compared by their fine detail, with each area counting alike. Two strips or sections that share their
large-scale look, but not their grain and dust, are therefore different pictures.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.problems import Problems, counted, some
from flawlens.scan import Scan

SIDE = 96
COPY = 0.7
"""Correlation of fine detail from which two pictures are near-duplicates."""
ALIKE = 0.35
"""Correlation from which they probably show the same part."""
_TABLES, _WINDOW, _NEIGHBOURS = 24, 3, 3


@dataclass(frozen=True, eq=False)
class Signature:
    """`detail` is compared pixel by pixel. `spectrum` is the same for a flipped or turned copy, and finds candidates."""

    detail: np.ndarray
    spectrum: np.ndarray


@dataclass(frozen=True, slots=True)
class Match:
    first: int
    second: int
    similarity: float
    turned: bool


def signature(scan: Scan) -> Signature:
    pixels = np.asarray(scan.pixels[scan.shape[0] // 2] if len(scan.grid) == 3 else scan.pixels[...])
    pixels = pixels[: len(pixels) - scan.databar_rows]
    pixels = pixels[..., 1] if pixels.ndim == 3 else pixels
    if pixels.size > 4_000_000 and pixels.dtype in (np.uint8, np.uint16):
        pixels = cv2.resize(pixels, (4 * SIDE, 4 * SIDE), interpolation=cv2.INTER_AREA)
    small = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    small = cv2.resize(
        small, (SIDE, SIDE), interpolation=cv2.INTER_AREA if min(small.shape) >= SIDE else cv2.INTER_LINEAR
    )
    detail = small - cv2.GaussianBlur(small, (0, 0), 1.5)
    # Edges that run right across the picture belong to the set-up, and are the same for every part.
    detail -= np.median(detail, axis=0)
    detail -= np.median(detail, axis=1)[:, None]
    contrast = cv2.blur(np.abs(detail), (5, 5))
    detail /= contrast + 0.5 * np.median(contrast) + 1e-3 * np.ptp(small) + 1e-20
    spectrum = np.abs(cv2.dct(detail)[8:24, 8:24])
    return Signature((detail * 32).clip(-127, 127).astype(np.int8), (spectrum + spectrum.T)[np.triu_indices(16)])


def find_matches(signatures: list[Signature]) -> list[Match]:
    """Pairs that are at least `ALIKE`. Each picture is compared with a few others only, so the cost is about linear."""
    matches = []
    for first, second in _candidates(np.array([signature.spectrum for signature in signatures])):
        one, other = (signatures[number].detail.astype(np.float32) for number in (first, second))
        views = (view[::down, ::across] for view in (other, other.T) for down in (1, -1) for across in (1, -1))
        scores = np.array([np.vdot(one, view) for view in views]) / max(np.linalg.norm(one) * np.linalg.norm(other), 1)
        if scores.max() >= ALIKE:
            matches.append(Match(int(first), int(second), float(scores.max()), bool(scores[0] < scores.max())))
    return matches


def connected(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The sets of two or more numbers below `count` that the pairs join."""
    leader = list(range(count))

    def find(number: int) -> int:
        while leader[number] != number:
            leader[number] = leader[leader[number]]
            number = leader[number]
        return number

    for first, second in pairs:
        leader[find(second)] = find(first)
    sets: dict[int, list[int]] = {}
    for number in range(count):
        sets.setdefault(find(number), []).append(number)
    return [members for members in sets.values() if members[1:]]


def group_pairs(samples: list[Sample]) -> list[tuple[int, int]]:
    """Each sample joined to the first of its group."""
    firsts: dict[str, int] = {}
    return [(firsts.setdefault(sample.group, number), number) for number, sample in enumerate(samples)]


def with_duplicates_grouped(dataset: Dataset) -> Dataset:
    """Put near-duplicates into one group, so that no split separates them. Raises for an unreadable image."""
    problems, samples = Problems(), list(dataset.samples)
    signatures = problems.read_each("Images", lambda sample: signature(sample.read()), samples)
    problems.raise_first()
    copies = [
        (match.first, match.second)
        for match in find_matches(list(signatures.values()))
        if match.similarity >= COPY and samples[match.first].group != samples[match.second].group
    ]
    if not copies:
        return dataset
    names = [samples[number].name for members in connected(len(samples), copies) for number in members]
    for members in connected(len(samples), [*copies, *group_pairs(samples)]):
        for number in members:
            samples[number] = replace(samples[number], group=samples[members[0]].group)
    note = (
        f"{counted(len(names), 'image')} are near-duplicates, and each stays with its copies in a split: {some(names)}."
    )
    return replace(dataset, samples=samples, notes=[*dataset.notes, note])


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
    best = ranked[np.arange(len(ranked)) - np.searchsorted(own[ranked], own[ranked]) < _NEIGHBOURS]
    return np.unique(np.sort(np.column_stack([own[best], other[best]]), axis=1), axis=0)
