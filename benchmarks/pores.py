"""Porous structures against Miles' formulas and PoreSpy, the speed of the pore measures, and alignment.

python benchmarks/pores.py [measures] [miles] [generators] [alignment] [--side 256] [--seeds 8]

It takes under two minutes, and needs the `bench` extra.
"""

import argparse
import math
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from commands import flawlens

from flawlens.formats.masks import write_mask
from flawlens.measure.drift import estimate_drift
from flawlens.measure.pore_sizes import pore_diameters
from flawlens.measure.pore_sums import count_pores, surface_density
from flawlens.simulation import fibsem
from flawlens.simulation.fibsem_settings import Settings
from flawlens.simulation.structures import MODELS, Structure, solid

ASPECT = 3
GRAINS = {
    "spheres": (4 / 3 * math.pi, 4 * math.pi, 4 * math.pi),
    "cylinders": (2 * math.pi * ASPECT, 2 * math.pi * (1 + 2 * ASPECT), math.pi * (2 * ASPECT + math.pi)),
    "cubes": (8, 24, 6 * math.pi),
}
"""Volume, surface and integral of mean curvature at a radius of 1."""


def seconds(function, repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def deviation(values, expected):
    errors = 100 * (np.divide(values, expected) - 1)
    return f"{errors.mean():+.1f} ± {errors.std(ddof=1) / math.sqrt(len(errors)):.1f}"


def intercepts(volume):
    """Surface density from the crossings of lines, extrapolated to a step of zero. It checks the structure alone."""
    lines = [np.moveaxis(volume, axis, 0) for axis in range(3)]
    near, far = (np.mean([np.count_nonzero(v[n:] != v[:-n]) / v[n:].size for v in lines]) for n in (1, 2))
    return 4 * near - far


def miles(side, seeds):
    """The last two columns are the pore measures. The Euler density of voxels has no target."""
    print("| Model | Diameter | Fraction | Surface by lines | Surface measure | Euler measure |\n" + "|---" * 6 + "|")
    for model in MODELS:
        fraction, is_boolean = 0.3 if model == "fibres" else 0.5, model in GRAINS
        diameter = {"spheres": 16, "cylinders": 16, "cubes": 24}.get(model, 8)
        structure = Structure(model=model, fraction=fraction, diameter=diameter, aspect=ASPECT if is_boolean else 8)
        shape = (side if is_boolean else side // 2,) * 3
        # The fraction is cheap to measure, and scatters most.
        count = seeds * (6 if is_boolean else 16 if model == "cox-spheres" else 2)
        measured, expected = [[], [], [], []], [fraction]
        for seed in range(count):
            volume = solid(np.random.default_rng(seed), shape, structure)
            measured[0].append(np.count_nonzero(volume) / volume.size)
            if is_boolean and seed < seeds:
                measured[1].append(intercepts(volume))
                measured[2].append(surface_density(~volume, np.ones(3)))
                measured[3].append(count_pores(~volume).euler_per_voxel)
        if is_boolean:
            radii = structure.radii(None)
            v, s, m = (each * np.mean(radii**power) for each, power in zip(GRAINS[model], (3, 2, 1), strict=True))
            n, q = -math.log1p(-fraction) / v, 1 - fraction
            expected += [n * s * q, n * s * q, q * (n - n**2 * m * s / (4 * math.pi) + math.pi * n**3 * s**3 / 384)]
        cells = [deviation(*pair) for pair in zip(measured, expected, strict=False)]
        print(f"| {model} | {diameter} | {' | '.join([*cells, '', '', ''][:4])} |", flush=True)
    print("Deviation from the formula in %, with its standard error. The target is 2 % for fraction and surface.")


def generators(side, seeds):
    from porespy import generators as peer

    peers = {
        "spheres": lambda shape: peer.overlapping_spheres(shape, r=shape[0] // 32, porosity=0.5, seed=0),
        "cylinders": lambda shape: peer.cylinders(shape, r=shape[0] // 32, porosity=0.5, phi_max=90, seed=0),
    }
    print(f"| {side}³ voxels | Time (s) | PoreSpy (s) | Ratio, target 10 |\n|---|---|---|---|")
    for model in MODELS:
        fraction = 0.3 if model == "fibres" else 0.5
        # Cylinders are as long as the volume, like the peer's.
        structure = Structure(model=model, fraction=fraction, diameter=side // 16, spread=0, aspect=16)
        ours = partial(solid, np.random.default_rng(0), structure=structure)
        ours((32,) * 3)  # Compiles the kernels, or loads them; likewise for the peer.
        own, against = seconds(partial(ours, (side,) * 3), 3), "| |"
        if model in peers:
            peers[model]([64] * 3)
            other = seconds(partial(peers[model], [side] * 3))
            against = f"{other:.2f} | {other / own:.0f} |"
        print(f"| {model} | {own:.3f} | {against}", flush=True)


def measures(side, seeds):
    """It runs first, since a child's peak memory counts what this process holds."""

    def pores(length):
        return ~solid(np.random.default_rng(0), (length,) * 3, Structure(fraction=0.6))

    print("| `flawlens pores` | Time (s) | Peak memory (GB) |\n|---|---|---|")
    for length in side // 2, side:
        with tempfile.TemporaryDirectory() as folder:
            write_mask(Path(folder, "mask.tif"), ~pores(length))
            run = flawlens("pores", Path(folder, "mask.tif"), "-o", Path(folder, "out"))
        print(f"| {length}³ | {run.seconds:.1f} | {run.gigabytes:.2f} |", flush=True)
    from porespy.filters import local_thickness

    print(f"\n| Local thickness, {side}³ | Time (s) | Median diameter |\n|---|---|---|")
    methods = {
        "flawlens": lambda mask: pore_diameters(mask, np.ones(3)),
        "PoreSpy": lambda mask: 2 * local_thickness(mask)[mask],
    }
    for name, method in methods.items():
        method(pores(20))
        mask, started = pores(side), time.perf_counter()
        median = np.median(method(mask))
        print(f"| {name} | {time.perf_counter() - started:.2f} | {median:.1f} |", flush=True)


def alignment(side, seeds):
    """On simulated stacks with shine-through under a beam tilted by 38°."""
    rng, depth, margin = np.random.default_rng(0), side // 4, 12
    drifts = {
        "none": lambda: np.zeros((depth, 2)),
        "two jumps": lambda: sum(np.outer(np.arange(depth) > at, rng.integers(-6, 7, 2)) for at in (4, depth // 2)),
        "jitter": lambda: rng.integers(-2, 3, (depth, 2)),
        "random walk": lambda: rng.normal(0, 0.6, (depth, 2)).cumsum(0).clip(-margin, margin),
    }
    errors = {name: [] for name in drifts}
    for model in MODELS[:seeds]:
        settings = Settings(models=model, drift=0, tilt=38, diameter=(14, 26), renderer="approximate")
        stack, _ = fibsem.stack(rng, (depth, *[side // 2 + 2 * margin] * 2), settings, (1e-5,) * 3)
        for name, drift in drifts.items():
            shifts = np.rint(drift()).astype(int)
            moved = np.stack([np.roll(section, shift, (0, 1)) for section, shift in zip(stack, shifts, strict=True)])
            left = shifts - estimate_drift(moved, (slice(margin, stack.shape[1] - margin),) * 2).shifts
            errors[name].append(
                [*(np.diff(e, axis=0).std() for e in (shifts, left)), shifts.std(0).mean(), left.std(0).mean()]
            )
    print("| Drift (px, RMS) | Between sections | Aligned | Over the stack | Aligned |\n|---|---|---|---|---|")
    for name, rows in errors.items():
        print(f"| {name} | {' | '.join(f'{mean:.2f}' for mean in np.mean(rows, 0))} |")


def main():
    parts = {part.__name__: part for part in (measures, miles, generators, alignment)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"
    for name in options.parts:
        parts[name](options.side, options.seeds)
        print()


if __name__ == "__main__":
    main()
