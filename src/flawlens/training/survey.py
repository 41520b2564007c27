"""Measure what matters about a data set for planning its training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np

from flawlens.errors import UsageError
from flawlens.inference.normalisation import FULL_SCALES, Normalisation, measure_exposure
from flawlens.training.examples import Example

SURVEYED_IMAGES = 60
SURVEYED_SIDE = 4096


@dataclass(frozen=True)
class ClassSurvey:
    """`width` is the median thickness of its flaws along their middle lines, and `small_area` that of a small one.

    `layer_axis` is the axis along which the class runs right through nearly every image, if there is one.
    """

    share: float
    width: float
    small_area: float
    layer_axis: int | None


@dataclass(frozen=True)
class Survey:
    """`classes` has an entry per flaw class, None for one that is never marked. `sides` are typical, shorter first."""

    classes: list[ClassSurvey | None]
    image_count: int
    sides: tuple[int, int]
    normalisation: Normalisation

    @property
    def shares(self) -> list[float]:
        """Of the labelled pixels, by class number."""
        flaws = [each.share if each else 0.0 for each in self.classes]
        return [1 - sum(flaws), *flaws]

    @property
    def layer_axes(self) -> dict[int, int]:
        """By class number."""
        return {n: each.layer_axis for n, each in enumerate(self.classes, 1) if each and each.layer_axis is not None}


def survey(examples: Sequence[Example], classes: Sequence[str]) -> Survey:
    areas = np.array([example.class_areas(len(classes)) for example in examples])
    totals = areas.sum(0)
    if not totals[1:].any():
        raise UsageError(f"No mask marks a flaw (looked at {examples[0].name} and the rest). Paint at least one.")
    if np.count_nonzero(totals) < 2:
        raise UsageError(
            f"The masks hold one class only, {classes[totals.argmax()]} (looked at {examples[0].name} and the rest). "
            "Mark some sound background too. If it is transparent, add `--labels transparent=background`."
        )
    per_class = [
        _survey_class(examples, number, areas[:, number] > 0, totals[number] / totals.sum()) if totals[number] else None
        for number in range(1, len(classes))
    ]
    return replace(survey_images(examples), classes=per_class)


def survey_images(examples: Sequence[Example]) -> Survey:
    """Without their labels."""
    shorter, longer = np.median([sorted(example.mask.shape[-2:]) for example in examples], 0).astype(int).tolist()
    return Survey([], len(examples), (shorter, longer), _survey_exposure(examples))


def _survey_class(examples: Sequence[Example], number: int, marked: np.ndarray, share: float) -> ClassSurvey:
    examples = list(compress(examples, marked))
    widths, runs = [], []
    areas: list[int] = []
    for example in examples[:: 1 + len(examples) // SURVEYED_IMAGES]:
        flaw = _flaw_plane(example, number)
        rows, columns = flaw.any(1), flaw.any(0)
        runs.append(
            [along.mean() > 0.9 and across.mean() < 0.7 for along, across in ((rows, columns), (columns, rows))]
        )
        top = max(int(rows.argmax()) - 1, 0)
        left = max(int(flaw[top : top + SURVEYED_SIDE].any(0).argmax()) - 1, 0)
        part = flaw[top : top + SURVEYED_SIDE, left : left + SURVEYED_SIDE].astype(np.uint8)
        depth = np.minimum(cv2.distanceTransform(part, cv2.DIST_L2, 3), SURVEYED_SIDE)
        middle = (depth > 0) & (depth >= cv2.dilate(depth, np.ones((3, 3), np.uint8)))
        widths.append(2 * np.median(depth[middle]))
        areas.extend(cv2.connectedComponentsWithStats(part)[2][1:, cv2.CC_STAT_AREA])
    running = np.mean(runs, 0) * marked.mean()
    layer_axis = (
        int(running.argmax()) if running.max() >= 0.9 and len(runs) > 1 and examples[0].mask.ndim == 2 else None
    )
    return ClassSurvey(float(share), float(np.median(widths)), float(np.percentile(areas, 5)), layer_axis)


def _flaw_plane(example: Example, number: int) -> np.ndarray:
    """Where a class is marked; in a volume, on a slice that has a usual amount of it."""

    def marked(plane: int | slice) -> np.ndarray:
        return (example.mask[plane] == number) & (True if example.valid is None else example.valid[plane])

    if example.mask.ndim == 2:
        return marked(slice(None))
    counts = np.array([np.count_nonzero(marked(z)) for z in range(len(example.mask))])
    order = np.argsort(counts)[-np.count_nonzero(counts) :]
    return marked(order[len(order) // 2])


def _survey_exposure(examples: Sequence[Example]) -> Normalisation:
    counts = {example.scan.channels: example.name for example in examples}
    if len(counts) > 1 and set(counts) != {1, 3}:
        differing = " and ".join(f"{name} has {count}" for count, name in counts.items())
        raise UsageError(f"The images differ in their number of channels: {differing}. Train on one kind at a time.")
    exposures = [measure_exposure(example.scan) for example in examples]
    types = [example.scan.dtype.name for example in examples]
    full_scales = {}
    for name in dict.fromkeys(types):
        peak = max(exposure.peak for exposure, other in zip(exposures, types, strict=True) if other == name)
        fitting = (scale for scale in FULL_SCALES if peak <= max(scale, 1.5))
        full_scales[name] = 255.0 if name == "uint8" else next(fitting, peak)
    levels = np.array([(e.mean, e.deviation) for e in exposures]) / [[full_scales[name]] for name in types]
    if not (levels[:, 1] > 0).any():
        raise UsageError(f"The images are blank ({examples[0].name} and the rest). Check how they were exported.")
    means, deviations = np.percentile(levels[levels[:, 1] > 0], [0, 50, 100], axis=0).T.tolist()
    return Normalisation(
        channels=max(counts),
        accepted_channels=(1, 3) if 1 in counts else tuple(counts),
        full_scales=full_scales,
        per_scan=False,
        means=means,
        deviations=deviations,
    )


def describe_survey(found: Survey, classes: Sequence[str]) -> list[str]:
    exposure = found.normalisation
    lines = [
        f"{found.image_count} image(s), {exposure.channels} channel(s), {' and '.join(exposure.full_scales)}, "
        f"mean brightness {exposure.means[0]:.0%} to {exposure.means[2]:.0%} of full scale"
    ]
    for name, each in zip(classes[1:], found.classes, strict=False):
        if each is None:
            lines.append(f"{name}: never marked, so it cannot be learnt")
        else:
            layer = "" if each.layer_axis is None else f", a layer along {'yx'[each.layer_axis]}"
            lines.append(f"{name}: {each.share:.2%} of the labelled pixels, about {each.width:.0f} px wide{layer}")
    return lines
