"""Time and working memory of measuring, on masks that are hard in different ways, and its error on known shapes.

python benchmarks/measuring.py
"""

import time
import tracemalloc

import cv2
import numpy as np

from flawlens.measure.edges import measure_bands
from flawlens.measure.regions import measure_regions
from flawlens.simulation.glass import glass_edge


def specks(count):
    mask, rng = np.zeros((16 * count // 400, 16 * 400), np.uint8), np.random.default_rng(0)
    for row, column in np.ndindex(count // 400, 400):
        axes = rng.integers(1, 6, 2).tolist()
        cv2.ellipse(mask, (16 * column + 8, 16 * row + 8), axes, rng.uniform(0, 180), 0, 360, 1, -1)
    return mask


def diagonal_cracks(side):
    mask = np.zeros((side, side), np.uint8)
    for x in range(-side, side, 100):
        cv2.line(mask, (x, 0), (x + side, side), 1, 2)
    return mask


def porous(side):
    field = np.random.default_rng(0).integers(0, 256, (side // 12, side // 12), dtype=np.uint8)
    return (cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC) > 100).view(np.uint8)


def large_scan():
    mask, rng = np.zeros((20_000, 20_000), np.uint8), np.random.default_rng(0)
    cv2.circle(mask, (6000, 6000), 5000, 2, -1)
    for _ in range(10_000):
        cv2.circle(mask, rng.integers(0, 20_000, 2).tolist(), int(rng.integers(2, 20)), 1, -1)
    for _ in range(20):
        path = rng.integers(0, 20_000, 2) + np.cumsum(rng.normal(rng.normal(0, 20, 2), 10, (400, 2)), axis=0)
        cv2.polylines(mask, [path.astype(np.int32)], False, 3, 3)
    return mask


def measure(mask):
    findings = measure_regions(mask, spacing=None)
    measure_bands(mask, findings, spacing=None)
    return findings


def report_cost(name, mask, repeats=1):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        measure(mask)
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    count = len(measure(mask))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{name:<42}{count:>8} flaws{min(seconds):>8.3f} s{peak / 2**20:>6.0f} MB")


def report_error(length, width):
    y, x = np.mgrid[:300, :300] - np.reshape([149.8, 149.7], (2, 1, 1))
    errors = []
    for angle in np.radians(np.arange(0.5, 180, 2)):
        along, across = x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)
        found = measure((abs(along) < length / 2) & (abs(across) < width / 2))[0].measures
        errors.append([found["length_px"] - length, found["width_mean_px"] - width, found["width_max_px"] - width])
    mean, worst = np.mean(errors, axis=0).round(2), np.abs(errors).max(axis=0).round(2)
    print(
        f"bar {length} x {width} px at 90 angles, error in length, mean and maximum width: mean {mean}, worst {worst}"
    )


if __name__ == "__main__":
    for seed in range(3):
        report_cost(f"glass edge {seed}, 4000 x 500", glass_edge(np.random.default_rng(seed))[1], repeats=10)
    for count in (10_000, 100_000):
        report_cost("specks", specks(count))
    for side in (2000, 6000):
        report_cost(f"diagonal cracks, {side} x {side}", diagonal_cracks(side))
    for side in (1000, 3000):
        report_cost(f"one porous phase, {side} x {side}", porous(side))
    report_cost("pores, cracks and a disc, 20,000 x 20,000", large_scan())
    for width in (2, 9, 30):
        report_error(200, width)
