"""Small labelled pictures that a network learns in a few dozen steps."""

import cv2
import numpy as np
from PIL import Image

QUICK = {"crop": 64, "context": 1, "pretrained": False}


def spotted(seed, shape=(96, 128), classes=1):
    """Noise with dark discs (class 1) and, if asked for, bright squares (class 2)."""
    rng = np.random.default_rng(seed)
    mask = np.zeros(shape, np.uint8)
    for y, x in rng.integers(shape, size=(mask.size // 2500, 2)).tolist():
        cv2.circle(mask, (x, y), int(rng.integers(4, 8)), 1, -1)
    if classes == 2:
        for y, x in rng.integers(shape, size=(mask.size // 2500, 2)):
            mask[y : y + 10, x : x + 10] = 2
    return (np.array([130, 50, 220])[mask] + rng.normal(0, 8, shape)).clip(0, 255).astype(np.uint8), mask


def write_spotted(folder, count=4, **options):
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for seed in range(count):
        image, mask = spotted(seed, **options)
        Image.fromarray(image).save(folder / "images" / f"{seed}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{seed}.png")
    return folder


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()
