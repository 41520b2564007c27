"""`flawlens train`."""

import math
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from flawlens import formats
from flawlens.console import say
from flawlens.datasets import Dataset, open_dataset
from flawlens.datasets.duplicates import with_duplicates_grouped
from flawlens.errors import UsageError
from flawlens.evaluation.wording import describe
from flawlens.inference.card import ModelCard, read_card
from flawlens.inference.model import Model, load, write_model
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.training import write_training_page
from flawlens.simulation.kinds import simulator
from flawlens.training.plan import METHODS, Plan, as_toml, user_settings

MINUTES = 5.0
FEWEST_USEFUL_STEPS = 100


def train(
    data: str | Path | Sequence[tuple[np.ndarray, np.ndarray]],
    output: str | Path,
    *,
    task: str | None = None,
    method: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    listing: str | Path | None = None,
    labels: str | None = None,
    spacing: str | float | Sequence[float] | None = None,
    from_model: str | Path | Model | None = None,
    simulate: str | None = None,
    preset: str | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    folds: int | None = None,
    ensemble: bool = False,
    weights: str | Path | None = None,
    from_scratch: bool = False,
    device: str | None = None,
) -> Model:
    """Train on a labelled folder, or on (image, mask) pairs, and write the model folder `output`.

    `minutes` is wall-clock time for the whole call; `steps` replaces it and makes the run repeat exactly.
    `config` is a TOML file or a mapping of the settings in docs/training.md. After an interruption, the same call
    goes on from its last checkpoint.
    """
    began = time.monotonic()
    output = Path(output)
    require_vacant(output)
    options = {"task": task, "method": method, "simulate": simulate, "steps": steps, "seed": seed, "folds": folds}
    switches = {"ensemble": ensemble or None, "pretrained": False if from_scratch else None}
    settings = user_settings(preset, config, options | switches)
    _check_request(minutes, settings)
    base_folder = from_model.folder if isinstance(from_model, Model) else from_model and Path(from_model)
    base_card = read_card(base_folder) if base_folder else None
    opener = partial(open_dataset, data, listing=listing, labels=labels, read=partial(formats.read, spacing=spacing))
    dataset = _open(opener, base_card)
    settings["task"] = _task(settings, dataset, base_card, data if isinstance(data, str | Path) else "The data")
    dataset = with_duplicates_grouped(dataset)

    # torch takes seconds to import, so it comes after the checks that need none.
    from flawlens.training.examples import read_examples
    from flawlens.training.hardware import choose_device, keep_freed_memory
    from flawlens.training.planning import Base, plan_job
    from flawlens.training.running import run_job

    processor = choose_device(device)
    keep_freed_memory()
    base = Base(base_folder, base_card) if base_folder and base_card else None
    output.resolve().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".flawlens-", dir=output.resolve().parent, ignore_cleanup_errors=True
    ) as scratch:
        examples = read_examples(dataset, Path(scratch), with_boxes=settings["task"] == "detect")
        job = plan_job(dataset, examples, settings, base=base, weights=Path(weights) if weights else None)
        minutes = minutes or MINUTES
        length = f"{job.plan.steps} steps" if job.plan.steps else f"{minutes:g} minute(s) in all"
        _announce(job.description, job.plan, f"Training on {processor.type} for {length}.")
        checkpoints = output.resolve().with_name(f"{output.resolve().name}.checkpoint-{job.fingerprint}")
        try:
            trained = run_job(job, deadline=began + 60 * minutes, device=processor, checkpoints=checkpoints)
        except KeyboardInterrupt:
            kept = f" The same command goes on from {checkpoints}." if checkpoints.exists() else ""
            say(f"Interrupted. No model was written.{kept}")
            raise

    with new_folder(output) as folder:
        write_model(folder, trained.card, trained.files)
        curves = [(history.losses, history.validation) for history in trained.histories]
        write_training_page(
            folder / "training.html", trained.card, curves, data=job.description, plan=as_toml(trained.card.plan)
        )
    shutil.rmtree(checkpoints)
    _conclude(trained.card)
    return load(output)


def _check_request(minutes: float | None, settings: Mapping[str, Any]) -> None:
    if minutes is not None and not 0 < minutes < math.inf:
        raise UsageError(f"--minutes must be a positive number, not {minutes}.")
    if minutes is not None and settings.get("steps"):
        raise UsageError("A run lasts a number of minutes or a number of steps. Give only one of them.")
    if not all(find_spec(package) for package in ("torch", "timm", "onnx")):
        raise UsageError('Training needs PyTorch. In the flawlens folder, run: pip install ".[train]"')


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
            "or learn from simulated flaws with `--simulate KIND`."
        )
    if task == "segment" and dataset.kind == "boxes":
        raise UsageError(
            f"{name} has only boxes, and segmentation needs masks or polygons. Train with `--task detect`, "
            "or pass `--labels fill-boxes` to learn the boxes as masks."
        )
    return task


def _announce(description: list[str], plan: Plan, closing: str) -> None:
    say("\n".join(["Data", *(f"  {line}" for line in description)]))
    say("Plan (override any of it with --config FILE.toml)")
    say(as_toml(plan.settings(), indent="  "))
    say(closing)


def _conclude(card: ModelCard) -> None:
    validation = card.validation
    say(f"\nValidation: {validation['basis']}\n{describe(validation['summary'])}")
    say("Thresholds: " + ", ".join(f"{n} {t:g}" for n, t in zip(card.classes[1:], card.thresholds, strict=True)))
    if not card.plan["steps"] and sum(validation["steps"]) < FEWEST_USEFUL_STEPS:
        say(f"There was time for only {sum(validation['steps'])} step(s). Give it more --minutes.")
