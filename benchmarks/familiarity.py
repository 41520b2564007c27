"""How often images of a model's own kind are doubted, and how often spoilt or foreign ones are. Training data only.

python benchmarks/familiarity.py ../shared/data
"""

import csv
import sys
import time
from pathlib import Path

import cv2
import numpy as np

import flawlens
from flawlens.inference.likeness import Likeness, likeness_of
from flawlens.inference.signature import signature
from flawlens.scan import Scan

SETS = (
    "castings",
    "magnetic-tile",
    "steel-strip",
    "road-cracks",
    "wood",
    "fibsem-cathode",
    "coating-sem",
    "superalloy-sem",
)
SPOILT_PER_SET = 12
FOLDS = 10
rng = np.random.default_rng(0)


def half_blank(image: np.ndarray) -> np.ndarray:
    axis = rng.integers(2)
    kept = np.indices(image.shape)[axis] < image.shape[axis] // 2
    return np.where(kept, image, rng.choice([0, 255, image.mean()]))


def pattern(image: np.ndarray) -> np.ndarray:
    (y, x), side = np.indices(image.shape[:2]), rng.choice([8, 24, 60])
    board, waves, ramp = (y // side + x // side) % 2 * 2 - 1, 1.4 * np.sin(6.3 * x / side), 3.4 * x / x.max() - 1.7
    return image.mean() + image.std() * (board, waves, ramp, ramp.round())[rng.integers(4)]


def large_flaw(image: np.ndarray) -> np.ndarray:
    """An ellipse over a sixth of the image."""
    y, x = np.indices(image.shape[:2])
    inside = cv2.GaussianBlur((np.hypot((y / y.max() - 0.5) / 0.2, (x / x.max() - 0.5) / 0.25) < 1) * 1.0, (0, 0), 2)
    return (image.T * (1 + rng.choice([-0.5, 0.4]) * inside.T)).T


SPOILERS = {
    "large flaw": large_flaw,
    "noise": lambda image: rng.normal(image.mean(), image.std(), image.shape[:2]),
    "half blank": half_blank,
    "70% saturated": lambda image: image * (255 / np.percentile(image, 30)),
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 5),
    "pattern": pattern,
}


def images_of(folder: Path) -> list[tuple[str, np.ndarray]]:
    """With their groups."""
    if folder.name == "castings":
        paths = [folder / name for name in (folder / "by-part-train.txt").read_text().split()]
    else:
        folder /= "train"
        paths = sorted(folder.rglob("*.jpg")) or sorted((folder / "images").iterdir())
    table = folder / "groups.csv"
    groups = dict(csv.reader(table.read_text().splitlines())) if table.exists() else {}
    return [
        (groups.get(path.relative_to(folder).as_posix(), path.name), np.asarray(flawlens.read(path))) for path in paths
    ]


def traits_of(image: np.ndarray) -> dict[str, float]:
    return signature(Scan(image, channels=np.atleast_3d(image).shape[2])) or {}


def doubted(likeness: Likeness | None, unseen: list[dict[str, float]]) -> int:
    assert likeness
    return sum(any(likeness.doubts(traits)) for traits in unseen)


def main(data: Path) -> None:
    images = {name: images_of(data / name) for name in SETS}
    traits = {name: [traits_of(image) for _, image in images[name]] for name in SETS}
    grey_wood = [traits_of(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for _, image in images["wood"]]
    print("| Trained on | own kind, group left out | " + " | ".join(SPOILERS) + " | other sets | grey wood |")
    print("|---" * (len(SPOILERS) + 4) + "|")
    for name, own in traits.items():
        groups, members = np.array([group for group, _ in images[name]]), np.array(own)
        likeness, fold = likeness_of(own, list(groups)), np.unique(groups, return_inverse=True)[1] % FOLDS
        false = sum(
            doubted(likeness_of(list(members[fold != k]), list(groups[fold != k])), list(members[fold == k]))
            for k in set(fold)
        )
        cells = [name, f"{false}/{len(own)}"]
        sample = [image for _, image in images[name][:: -(-len(own) // SPOILT_PER_SET)]]
        for spoil in SPOILERS.values():
            spoilt = [traits_of(spoil(image).clip(0, 255).astype(np.uint8)) for image in sample]
            cells.append(f"{doubted(likeness, spoilt)}/{len(spoilt)}")
        others = {other: doubted(likeness, theirs) / len(theirs) for other, theirs in traits.items() if other != name}
        cells += [f"{np.mean(list(others.values())):.0%}", f"{doubted(likeness, grey_wood)}/{len(grey_wood)}"]
        print("| " + " | ".join(cells) + " |")
    megapixel, began = rng.integers(4096, size=(1024, 1024), dtype=np.uint16), time.process_time()
    for _ in range(100):
        traits_of(megapixel)
    print(f"\nSignature of a megapixel: {(time.process_time() - began) * 10:.1f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
