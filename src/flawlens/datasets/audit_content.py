"""Compare images by what they show: labels that the other images contradict, and clusters of unlabelled images."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.cluster.vq import kmeans, vq

from flawlens.datasets.audit_images import Examined
from flawlens.datasets.catalogue import class_folder
from flawlens.datasets.legend import MAX_CLASSES
from flawlens.scan import Scan

FEWEST_IMAGES = 20
PHOTOS = ("grey", "colour")
PENALTIES = np.geomspace(1e-4, 1, 9)
"""Relative to the mean squared length of a description."""
MOST_CLUSTERS, CLUSTER_AXES = 12, 24

Describer = Callable[[Iterable[Scan], int], np.ndarray]
"""For each of so many scans, rows of features: the first for its looks as a whole, the others for its details."""


@dataclass(frozen=True)
class Suspect:
    """`doubt` is by how much the other images favour `suggested` over the `label`: about -1 to 1."""

    image: Examined
    label: str
    suggested: str
    doubt: float


@dataclass(frozen=True)
class Content:
    """`ranking` has all images that have a class, the most doubtful first. A cluster starts with its most typical."""

    ranking: list[Suspect] = field(default_factory=list)
    clusters: list[list[Examined]] = field(default_factory=list)

    @property
    def suspects(self) -> list[Suspect]:
        return [each for each in self.ranking if each.doubt > 0]


def compare_content(images: Sequence[Examined], classes: Sequence[str], describe: Describer) -> Content:
    photos = [each for each in images if len(each.grid) == 2 and each.is_finite and each.pixel_type.endswith(PHOTOS)]
    labels = {each: classes[number] for each in photos if (number := each.sample.image_class) is not None}
    labels = labels or _by_folder(photos)
    classed = list(labels) if len(labels) >= FEWEST_IMAGES and len(set(labels.values())) > 1 else []
    loose = [image for image in photos if not image.is_labelled]
    loose = loose if len(loose) >= FEWEST_IMAGES else []
    if not (chosen := classed + loose):
        return Content()
    rows = describe((image.sample.read() for image in chosen), len(chosen))
    ranking = []
    if classed:
        names, numbers = np.unique(list(labels.values()), return_inverse=True)
        rivals, doubts = label_doubts(rows[: len(classed)].reshape(len(classed), -1), numbers)
        order = np.argsort(-doubts, kind="stable")
        ranking = [Suspect(classed[at], labels[classed[at]], str(names[rivals[at]]), float(doubts[at])) for at in order]
    return Content(ranking, [[loose[at] for at in own] for own in clusters(rows[len(classed) :, 0])] if loose else [])


def label_doubts(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest other class, and its lead over the label, by a ridge regression on all other rows."""
    truth = np.eye(labels.max() + 1)[labels]
    axes, lengths = _principal(rows)
    targets, guesses = truth - truth.mean(0), []
    for penalty in PENALTIES:
        kept = axes * lengths**2 / (lengths**2 + penalty * np.sum(lengths**2))
        leverage = (kept * axes).sum(1, keepdims=True) + 1 / len(rows)
        guesses.append(truth - (targets - kept @ (axes.T @ targets)) / (1 - leverage))
    guess = min(guesses, key=lambda each: np.square(each - truth).sum())
    others = np.where(truth, -np.inf, guess)
    return others.argmax(1), others.max(1) - guess[truth > 0]


def clusters(rows: np.ndarray) -> list[np.ndarray]:
    """Indices by k-means: the largest cluster first, and in each the row nearest to its middle."""
    axes, lengths = _principal(rows)
    points = (axes * lengths)[:, :CLUSTER_AXES]
    points /= np.linalg.norm(points, axis=1, keepdims=True)  # Or each odd image would take a cluster for itself.
    count = min(math.isqrt(len(rows)), MOST_CLUSTERS)
    nearest, distances = vq(points, kmeans(points, count, seed=0)[0])
    order = np.argsort(distances, kind="stable")
    return sorted((order[nearest[order] == number] for number in np.unique(nearest)), key=len, reverse=True)


def _principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes, lengths, _ = np.linalg.svd(rows - rows.mean(0, dtype=float), full_matrices=False)
    return axes, lengths + 1e-12


def _by_folder(images: Sequence[Examined]) -> dict[Examined, str]:
    """Images with masks or boxes are often sorted into class folders too. A folder of one part is no class."""
    folders = {image: folder for image in images if image.is_labelled and (folder := class_folder(image.name))}
    parts = Counter(folder for folder, _ in {(folder, image.sample.group) for image, folder in folders.items()})
    return {image: folder for image, folder in folders.items() if parts[folder] > 1 and len(parts) < MAX_CLASSES}
