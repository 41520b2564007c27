"""What a format module hands back."""

from dataclasses import dataclass, field

import numpy as np

from flawlens.formats.scale import Scale
from flawlens.scan import Pixels


@dataclass(frozen=True, eq=False)
class Stored:
    """A `Scan` before the user's options have settled its spacing."""

    pixels: Pixels
    channels: int = 1
    scale: Scale = field(default_factory=Scale)
    bits: int | None = None
    databar_rows: int = 0
    notes: tuple[str, ...] = ()

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[:-1] if self.channels > 1 else self.pixels.shape)


@dataclass(frozen=True, eq=False)
class Painting:
    """A label image with its values as stored, turned upright.

    `values` is (y, x) or (y, x, 3); where there is a `palette` (n, 3), they are indices into it.
    `opaque` is None when no pixel is transparent. `lossy` says that compression may have changed values.
    `orientation` is the EXIF code that was applied; 1 is none.
    """

    values: np.ndarray
    palette: np.ndarray | None = None
    opaque: np.ndarray | None = None
    lossy: bool = False
    orientation: int = 1
