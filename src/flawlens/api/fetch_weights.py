"""`flawlens fetch-weights`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from flawlens.errors import UsageError
from flawlens.outputs import new_folder
from flawlens.weights import DINO, ENCODERS, RESNETS, file_in, find_weights

NAMES = {method: [name] for method, name in ENCODERS.items()} | {"retinanet": list(RESNETS.values())}
NAMES |= {"tuned": [DINO], "frozen": [DINO]}
DEFAULTS = ("pyramid", "tuned")
"""Between them they hold the weights of every task's default method."""


def fetch_weights(output: str | Path | None = None, *, methods: Sequence[str] = DEFAULTS) -> list[Path]:
    """Download the pretrained weights of `methods` into this PC's cache, and copy them to `output` if it is given."""
    if unknown := [method for method in methods if method not in NAMES]:
        raise UsageError(f"{unknown[0]!r} has no pretrained weights. Choose from: {', '.join(NAMES)}.")
    names = list(dict.fromkeys(name for method in methods for name in NAMES[method]))
    if output is None:
        return [find_weights(name) for name in names]
    with new_folder(Path(output)) as folder:
        for name in names:
            shutil.copyfile(find_weights(name), file_in(folder, name))
    return [file_in(Path(output), name) for name in names]
