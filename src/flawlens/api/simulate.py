"""Write a simulated data set."""

import json
from pathlib import Path

import numpy as np

from flawlens.console import progress_bar
from flawlens.errors import UsageError
from flawlens.formats.masks import write_image, write_mask
from flawlens.outputs import new_folder
from flawlens.simulation.kinds import simulator
from flawlens.version import __version__

RECORD_FILE = "simulation.json"
FORMAT_VERSION = 1
MIN_SIDE, MAX_PIXELS = 32, 50_000_000


def simulate(
    kind: str, output: str | Path, *, count: int = 8, seed: int = 0, shape: tuple[int, int] | None = None
) -> Path:
    """Write `count` images with their masks to the new folder `output`, ready for `train`, and return the folder.

    An image depends only on `seed`, its number and `shape` (rows, columns), so a larger count gives the same first
    images, and different seeds share none.
    """
    chosen, output = simulator(kind), Path(output)
    shape = shape or chosen.shape
    if count < 1 or seed < 0:
        raise UsageError(f"Give a count of 1 or more and a seed of 0 or more, not {count} and {seed}.")
    if min(shape) < MIN_SIDE or shape[0] * shape[1] > MAX_PIXELS:
        raise UsageError(
            f"{shape[0]} rows by {shape[1]} columns cannot be simulated. "
            f"Give at least {MIN_SIDE} of each, and at most {MAX_PIXELS:,} pixels."
        )
    record = {
        "format_version": FORMAT_VERSION,
        "flawlens_version": __version__,
        "simulated": True,
        "kind": kind,
        "description": chosen.description,
        "count": count,
        "seed": seed,
        "shape": shape,
        "spacing_mm": chosen.spacing,
        "classes": chosen.classes,
    }
    with new_folder(output) as folder, progress_bar() as progress:
        (folder / "images").mkdir()
        (folder / "masks").mkdir()
        for number in progress.track(range(1, count + 1), description="Simulating"):
            image, mask = chosen.make(np.random.default_rng([seed, number]), shape)
            name = f"{kind}-{seed}-{number:04d}.png"
            write_image(folder / "images" / name, image, spacing=chosen.spacing)
            write_mask(folder / "masks" / name, mask, spacing=chosen.spacing)
        (folder / "classes.txt").write_text("\n".join(chosen.classes) + "\n", "utf-8")
        (folder / RECORD_FILE).write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    return output
