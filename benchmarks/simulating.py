"""Time of `simulate cracks`, from nothing to files, for each crack model.

python benchmarks/simulating.py [--side 400] [--seeds 2]

It takes about a minute. The target is 5 s at 400³.
Each case has its own seeds, since the concrete sets much of the time.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import flawlens
from flawlens.simulation.cracks import MODELS


def seconds(side, seed, config, **options):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        flawlens.simulate("cracks", folder, count=1, seed=seed, shape=[side] * 3, config=config, **options)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=2)
    side, seeds = vars(parser.parse_args()).values()
    seconds(48, 0, {"width": 9, "roughening": 0.5})  # Compiles the kernels, or loads them.
    with tempfile.TemporaryDirectory() as folder:
        sound = flawlens.simulate("cracks", Path(folder), count=1, shape=[side] * 3, config={"cracks": 0})
        cases = {model: ({"models": [model]}, {}) for model in MODELS}
        cases |= {f"width {width}": ({"width": width}, {}) for width in (1, side // 2)}
        cases["Bernoulli walk, p = 0.01"] = {"width": 1, "growth": 0.01}, {}
        cases["on a stored scan"] = {}, {"background": sound}
        print(f"| {side}³ voxels, {seeds} seeds | Median (s) | Slowest (s) |\n|---|---|---|")
        for number, (name, (config, options)) in enumerate(cases.items()):
            times = [seconds(side, number * seeds + seed, config, **options) for seed in range(seeds)]
            print(f"| {name} | {statistics.median(times):.1f} | {max(times):.1f} |", flush=True)


if __name__ == "__main__":
    main()
