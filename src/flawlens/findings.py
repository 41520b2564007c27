"""What inspecting one scan gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from flawlens.units import Spacing

if TYPE_CHECKING:
    from flawlens.measure.drift import Drift
    from flawlens.measure.pores import PoreMeasures
    from flawlens.measure.volumes import VolumeMeasures
    from flawlens.scan import Pixels


@dataclass(frozen=True, slots=True)
class Finding:
    """One connected flaw, or one box. `start` and `stop` bound it in pixels, in axis order, with `stop` exclusive.

    Each key of `measures` carries its unit: `area_mm2`, or `area_px` when the spacing is unknown.
    """

    class_number: int
    score: float
    start: tuple[int, ...]
    stop: tuple[int, ...]
    measures: dict[str, float]


@dataclass(frozen=True, eq=False)
class Band:
    """A class that runs along an edge, with its `widths` at `positions` along that edge, both in `unit`."""

    class_number: int
    unit: str
    positions: np.ndarray
    widths: np.ndarray
    measures: dict[str, float]


@dataclass(frozen=True, slots=True)
class Overall:
    """What a model makes of an image as a whole. `totals` are further columns of images.csv."""

    class_number: int
    score: float
    verdict: Literal["accept", "reject", "review", "measured"]
    reason: str | None = None
    totals: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Inspection:
    """The outcome for one scan.

    `mask` holds class numbers on the scan's grid. `probabilities` has one map per flaw class on its first axis,
    scaled to 0..255. A detector gives neither; its findings are boxes, and its `candidates` are the boxes that scored
    below the threshold. `doubts` are reasons why the scan could not be judged with confidence.
    `volume` is what measuring a volume gives besides its findings. `overall` comes from a model of whole images, and
    any doubt overrules its verdict. A model of solid and pores adds `pores`, and the `drift` of a stack it aligned.
    """

    mask: "Pixels | None"
    probabilities: "Pixels | None"
    findings: Sequence[Finding]
    bands: list[Band]
    spacing: Spacing | None
    doubts: tuple[str, ...] = ()
    candidates: list[Finding] = field(default_factory=list)
    volume: "VolumeMeasures | None" = None
    overall: Overall | None = None
    pores: "PoreMeasures | None" = None
    drift: "Drift | None" = None
