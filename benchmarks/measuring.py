"""Time and working memory of measuring, on masks that are hard in different ways, and its error on known shapes.

python benchmarks/measuring.py [volumes | images] [--full]

Volumes take about a minute, and five with --full.
"""

import argparse
import time
import tracemalloc

import cv2
import numpy as np

from flawlens.measure.edges import measure_bands
from flawlens.measure.regions import measure_regions
from flawlens.measure.volumes import measure_volume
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


class Virtual:
    """A mask that is worked out as it is read. `seconds` is the time that took, which is not measuring."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape, inside):
        self.shape, self.inside, self.seconds = shape, inside, 0.0

    def __getitem__(self, window):
        start = time.process_time()
        block = self.inside(*np.ogrid[window]).view(np.uint8)
        self.seconds += time.process_time() - start
        return block


def slab(shape, width, normal, shift=0.13):
    def inside(z, y, x):
        rest = ((z - shape[0] / 2) * normal[0] + (y - shape[1] / 2) * normal[1] - shift).astype(np.float32)
        along = ((x - shape[2] / 2) * -normal[2]).astype(np.float32)
        return (rest < along + width / 2) & (rest > along - width / 2)

    return Virtual(shape, inside)


def pores(side):
    return Virtual((side,) * 3, lambda z, y, x: (z % 10 // 3 == 2) & (y % 10 // 3 == 2) & (x % 10 // 3 == 2))


def report_volume_cost(name, mask):
    start = time.process_time()
    count = len(measure_volume(mask, spacing=None).findings)
    speed = np.prod(mask.shape) / (time.process_time() - start - mask.seconds) / 1e6
    tracemalloc.start()
    measure_volume(mask, spacing=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{name:<32}{mask.shape!s:<20}{count:>8} flaws{speed:>7.0f} Mvoxel/s{peak / 2**20:>6.0f} MB")


def report_slab_error(width, tilts):
    rng, side, errors = np.random.default_rng(width), max(96, int(2.2 * width)), []
    for normal in [(1, 1, 1), rng.normal(size=3), (1, 0, 0), (1, 0, 1), *rng.normal(size=(tilts, 3))][:tilts]:
        normal = np.divide(normal, np.linalg.norm(normal))
        mask = slab((side,) * 3, width, normal, rng.uniform(-0.5, 0.5))[(slice(0, side),) * 3]
        found = measure_volume(mask, spacing=None).findings[0].measures
        dip, azimuth = np.radians([found["dip_deg"], found["azimuth_deg"]])
        cosine = normal @ [np.cos(dip), -np.sin(dip) * np.sin(azimuth), np.sin(dip) * np.cos(azimuth)]
        apertures = [found[f"aperture_{name}_px"] - width for name in ("mean", "median", "max")]
        errors.append([*apertures, np.degrees(np.arccos(min(abs(cosine), 1)))])
    mean, median, widest, angle = np.abs(errors).max(axis=0)
    at_random = np.abs(np.delete(errors, [k for k in (0, 2, 3) if k < tilts], axis=0))[:, 0].max()
    print(
        f"slab {width:>3} wide at {tilts:>2} tilts, worst error: mean aperture {mean:.2f} ({at_random:.2f} at random "
        f"tilts), median {median:.2f}, "
        f"maximum {widest:.2f} voxels; normal {angle:.2f} degrees"
    )


def report_area_error(width, tilts):
    """Slopes up to 1 along y and x cover every tilt, by symmetry. The slab leaves through the sides alone."""
    errors = []
    for slopes in [(0, 0), (1, 0), (1, 1), *np.random.default_rng(width).random((tilts - 3, 2))]:
        stretch = np.linalg.norm([1, *slopes])
        mask = slab((170, 70, 70), width, np.array([1, *slopes]) / stretch)
        area = measure_volume(mask, spacing=None).totals([""])["surface_area_px2"]
        errors.append(100 * area / (9800 * stretch) - 100)
    print(f"slab {width:>3} wide at {tilts:>2} tilts, error in surface area: {min(errors):.1f} to {max(errors):.1f} %")


def volumes(full):
    measure_volume(pores(20), spacing=None)  # Compiles the kernels.
    tilted = np.array([0.96, 0.168, 0.224])
    report_volume_cost("sound", slab((1024,) * 3, 0, tilted))
    for side in (256, 1024, 3072) if full else (256, 1024):
        report_volume_cost("one crack, 5 wide", slab((512, side, side), 5, tilted))
    for side, width in ((256, 50), (512, 200)) if full else ((256, 50),):
        report_volume_cost(f"one crack, {width} wide", slab((side,) * 3, width, tilted))
    for side in (215, 460, 1000) if full else (215, 460):
        report_volume_cost("pores", pores(side))
    print("Target: aperture within 0.5 voxels. Along a lattice plane, the mask itself can be further off.")
    for width, tilts in {3: 40, 4: 40, 5: 40, 10: 40, 20: 40, 50: 12, 100: 4, 200: 2}.items():
        report_slab_error(width, 3 * tilts if full else tilts)
    for width in (1, 3, 9):
        report_area_error(width, 40)


def images():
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", nargs="?", choices=["volumes", "images"], default="volumes")
    parser.add_argument("--full", action="store_true", help="larger volumes and more tilts")
    arguments = parser.parse_args()
    if arguments.kind == "images":
        images()
    else:
        volumes(arguments.full)
