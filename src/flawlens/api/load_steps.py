"""The scans of a load test, gathered from results folders and checked to be of one kind."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, PositiveFloat

from flawlens.api.stored_results import read_results
from flawlens.errors import ImageError, UsageError
from flawlens.formats.reading import read
from flawlens.scan import Pixels
from flawlens.units import Spacing, format_spacing


class _Image(BaseModel):
    image: str
    verdict: str
    reason: str | None = None
    shape: tuple[int, ...] = ()
    spacing_mm: tuple[PositiveFloat, ...] | None = None
    mask: str | None = None


class _Settings(BaseModel):
    thresholds: tuple[float, ...]


class _Results(BaseModel):
    model_hash: str
    classes: tuple[str, ...]
    settings: _Settings
    images: list[_Image]


@dataclass(frozen=True, eq=False)
class LoadStep:
    """`method` is what found the flaws: the model and its thresholds. `doubt` is why the scan was left for review."""

    name: str
    mask: Pixels
    spacing: Spacing | None
    classes: tuple[str, ...]
    method: tuple[str, tuple[float, ...]]
    doubt: str | None


def read_steps(folders: Sequence[Path]) -> list[LoadStep]:
    steps = []
    for folder in folders:
        results = read_results(folder, _Results)
        for image in results.images:
            name = image.image if len(folders) == 1 else f"{folder}: {image.image}"
            mask = _open_mask(folder if folder.is_dir() else folder.parent, image, name)
            method = results.model_hash, results.settings.thresholds
            doubt = image.reason if image.verdict == "review" else None
            steps.append(LoadStep(name, mask, image.spacing_mm, results.classes, method, doubt))
    if len(steps) < 2:
        raise UsageError(f"Growth takes at least two scans, not {len(steps)}. Give the results of each step, in order.")
    for step in steps[1:]:
        _require_alike(steps[0], step)
    return steps


def _open_mask(folder: Path, image: _Image, name: str) -> Pixels:
    if image.verdict == "error":
        raise UsageError(
            f"{name} could not be inspected, so a step is missing. Inspect again, with it mended or left out."
        )
    if len(image.shape) != 3 or image.mask is None:
        raise UsageError(f"{name} is no volume. Inspect CT scans; a folder of slices takes --stack.")
    try:
        mask = read(folder / image.mask, stack=True)
    except ImageError as error:
        raise UsageError(f"The mask of {name} cannot be read. {error}") from error
    if mask.shape != image.shape or mask.dtype != "uint8":
        raise UsageError(
            f"{mask.name} is not the 8-bit mask of {_voxels(image.shape)} that was written. Inspect again."
        )
    return mask.pixels


def _require_alike(first: LoadStep, step: LoadStep) -> None:
    sizes = [format_spacing(each.spacing) if each.spacing else "unknown size" for each in (step, first)]
    pairs = zip(step.spacing or (), first.spacing or (), strict=False)
    if step.mask.shape != first.mask.shape:
        problem = f"has {_voxels(step.mask.shape)}, but {first.name} has {_voxels(first.mask.shape)}"
        remedy = "Crop all scans to the same region, and inspect them again"
    elif bool(step.spacing) != bool(first.spacing) or not all(math.isclose(*pair, rel_tol=1e-3) for pair in pairs):
        problem = f"has voxels of {sizes[0]}, but {first.name} of {sizes[1]}"
        remedy = "Inspect them with the right --spacing, or resample them to one size"
    elif (step.classes, step.method) != (first.classes, first.method):
        problem = f"was inspected with another model or threshold than {first.name}, which would pass for growth"
        remedy = "Inspect all scans alike"
    else:
        return
    raise UsageError(f"{step.name} {problem}. {remedy}.")


def _voxels(shape: Sequence[int]) -> str:
    return f"{' × '.join(map(str, shape))} voxels"
