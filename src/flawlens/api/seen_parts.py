"""The parts of a test set that training saw, if only in other views."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from flawlens import formats
from flawlens.datasets.groups import read_groups
from flawlens.errors import FlawlensError
from flawlens.scan import pixel_hash


def parts_trained_on(folder: Path, data_hashes: Mapping[str, str], tested: Collection[str]) -> set[str]:
    """Those of the `tested` parts for which the folder's groups.csv names one of the model's training images."""
    seen: set[str] = set()
    for name, part in read_groups(folder).items():
        if name in data_hashes and part in tested and part not in seen:
            # The name proves nothing: another folder may have an images/1.png too.
            with suppress(FlawlensError):
                if pixel_hash(formats.read(folder / name)) == data_hashes[name]:
                    seen.add(part)
    return seen
