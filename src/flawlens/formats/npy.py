"""NumPy's .npy files. They are mapped, never unpickled."""

from pathlib import Path

import numpy as np

from flawlens.formats.arrays import from_array
from flawlens.formats.guards import FileProblem
from flawlens.formats.stored import Stored


def read(path: Path, *, stack: bool) -> Stored:
    try:
        array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except ValueError as error:
        raise FileProblem(f"is incomplete or holds no array of numbers ({error}). Save it again.") from error
    return from_array(array, path, stack=stack)
