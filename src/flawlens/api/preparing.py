"""From a user's folder to planned training jobs: what `train` and `study` share."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flawlens import formats, tasks
from flawlens.console import console, say
from flawlens.datasets import Dataset, open_dataset
from flawlens.datasets.duplicates import with_duplicates_grouped
from flawlens.errors import UsageError
from flawlens.inference.builtin import trained_folder
from flawlens.inference.card import ModelCard, read_card
from flawlens.inference.model import Model
from flawlens.simulation.kinds import simulator
from flawlens.training.plan import CELL_METHODS, METHODS, Settings

if TYPE_CHECKING:
    from flawlens.training.planning import Job

Data = str | Path | Dataset | Sequence[tuple[np.ndarray, np.ndarray]]


@contextmanager
def planner(
    data: Data,
    output: Path,
    settings: Settings,
    *,
    listing: str | Path | None,
    labels: str | None,
    spacing: str | float | Sequence[float] | None,
    from_model: str | Path | Model | None,
    weights: str | Path | None,
    minutes: float = math.inf,
) -> Iterator[Callable[[Settings], "Job"]]:
    """Read the data once, and yield what plans a job on them. `settings` decide the task of all those jobs.

    What does not fit in memory is kept beside `output` meanwhile.
    """
    base_folder = from_model.folder if isinstance(from_model, Model) else from_model and trained_folder(from_model)
    base_card = read_card(base_folder) if base_folder else None
    if base_card and base_card.export:
        raise UsageError(f"{base_folder} is an export, which has no weights to train. Start from its original.")
    if settings.get("method") in CELL_METHODS or (base_card and "cell" in base_card.plan):
        labels = f"{labels or ''}, fill-boxes"
    opener = partial(open_dataset, data, listing=listing, labels=labels, read=partial(formats.read, spacing=spacing))
    name = data if isinstance(data, str | Path) else "The data"
    task, dataset = _task_and_data(opener, settings, base_card, name)
    dataset = with_duplicates_grouped(dataset)

    # torch takes seconds to import, so it comes after the checks that need none.
    from flawlens.training.examples import read_examples
    from flawlens.training.planning import Base, plan_job

    base = Base(base_folder, base_card) if base_folder and base_card else None
    beside = output.resolve().parent
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".flawlens-", dir=beside, ignore_cleanup_errors=True) as scratch:
        examples = read_examples(dataset, Path(scratch), with_boxes=task == "detect")
        yield lambda own: plan_job(
            dataset,
            examples,
            own | {"task": task},
            base=base,
            weights=Path(weights) if weights else None,
            minutes=minutes,
        )


@contextmanager
def silenced(silent: bool = True) -> Iterator[None]:
    before = console.quiet
    console.quiet = before or silent
    try:
        yield
    finally:
        console.quiet = before


def check_request(minutes: float | None, settings: Mapping[str, Any]) -> None:
    if minutes is not None and not 0 < minutes < math.inf:
        raise UsageError(f"--minutes must be a positive number, not {minutes}.")
    if minutes is not None and settings.get("steps"):
        raise UsageError("A run lasts a number of minutes or a number of steps. Give only one of them.")
    if not all(find_spec(package) for package in ("torch", "timm", "onnx")):
        raise UsageError('Training needs PyTorch. In the flawlens folder, run: pip install ".[train]"')


def _task_and_data(
    opener: Callable[..., Dataset], settings: Settings, base: ModelCard | None, name: str | Path
) -> tuple[str, Dataset]:
    by_method = (task for task in tasks.IMAGE_TASKS if settings.get("method") in METHODS[task])
    task = settings.get("task") or next(by_method, base.task if base else None)
    if task not in tasks.IMAGE_TASKS:
        dataset = _open(opener, base)
        if task or dataset.kind != "classes":
            return _task(settings, dataset, base, name), dataset
        task = "classify"
    return task, tasks.module("datasets", task).for_training(opener, settings)


def _open(opener: Callable[..., Dataset], base: ModelCard | None) -> Dataset:
    try:
        return opener(legend=base.legend if base else None)
    except UsageError:
        if base is None:
            raise
        dataset = opener()
        say("The labels hold other classes than the base model, so its last layer is trained afresh.")
        return dataset


def _task(settings: Mapping[str, Any], dataset: Dataset, base: ModelCard | None, name: str | Path) -> str:
    """The task asked for, or else the one that the base model, the method or the labels imply."""
    simulated = simulator(settings["simulate"]) if settings.get("simulate") else None
    possible = [task for task, methods in METHODS.items() if settings.get("method", "pyramid") in methods]
    usual = (
        simulated.task if simulated and dataset.kind == "none" else "detect" if dataset.kind == "boxes" else "segment"
    )
    task = settings.get("task") or (base.task if base else usual if usual in possible else possible[0])
    if dataset.kind == "classes" or (dataset.kind == "none" and not simulated):
        raise UsageError(
            f"{name} has {'no labels' if dataset.kind == 'none' else 'only a class per image'}, and training needs "
            "masks, polygons or boxes. Put the images in images/ and a mask of the same name for each in masks/, "
            + (
                "or train with `--task classify`."
                if dataset.kind == "classes"
                else "learn from simulated flaws with `--simulate KIND`, or from good parts with `--task anomaly`."
            )
        )
    if task == "segment" and dataset.kind == "boxes":
        raise UsageError(
            f"{name} has only boxes, and segmentation needs masks or polygons. Train with `--task detect`, "
            "or pass `--labels fill-boxes` to learn the boxes as masks."
        )
    return task
