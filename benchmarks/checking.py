"""Time `flawlens check`, with its page, on 1,000 and on 10,000 small images with masks.

    python benchmarks/checking.py [FEWER MORE]

One image in fifty is a turned JPEG copy of the one before, so the table also says how many of these are found.
"""

import os
import platform
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import flawlens

SIDE, COPY_EVERY = 128, 50


def write_folder(folder, count):
    """Returns the names of each copy and its original."""
    rng, copies = np.random.default_rng(0), []
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    image = mask = None
    for number in range(count):
        name = f"{number:05}"
        if number % COPY_EVERY == 1:
            image, mask = np.rot90(image), np.rot90(mask)
            copies.append([f"images/{number - 1:05}.jpg", f"images/{name}.jpg"])
        else:
            mask = np.zeros((SIDE, SIDE), np.uint8)
            cv2.circle(mask, rng.integers(SIDE, size=2).tolist(), int(rng.integers(3, 12)), 255, -1)
            image = cv2.GaussianBlur(rng.integers(64, 256, mask.shape, np.uint8), (0, 0), 1) - mask // 4
        cv2.imwrite(folder / f"images/{name}.jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])
        cv2.imwrite(folder / f"masks/{name}.png", mask)
    return copies


def measure(count):
    """Seconds, and the rest of the table's row."""
    with tempfile.TemporaryDirectory() as scratch:
        copies = write_folder(Path(scratch, "data"), count)
        start = time.perf_counter()
        checked = flawlens.check(Path(scratch, "data"), Path(scratch, "checked"))
        seconds = time.perf_counter() - start
        reported = [family["images"] for family in checked.summary["duplicates"]]
        found = sum(pair in reported for pair in copies)
        return seconds, f"{found} of {len(copies)} | {len(reported) - found} | {checked.page.stat().st_size / 1e6:.1f}"


def main(fewer=1_000, more=10_000):
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    measure(10)  # Imports would flatter the ratio.
    print("| images | seconds | copies found | false sets | page, MB |\n|---|---|---|---|---|")
    times = []
    for count in (fewer, more):
        seconds, rest = measure(count)
        times.append(seconds)
        print(f"| {count:,} | {seconds:.1f} | {rest} |")
    print(f"\n{more / fewer:g} times the images take {times[1] / times[0]:.1f} times as long.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
