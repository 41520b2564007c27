"""`flawlens train`."""

import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flawlens.api.preparing import Data, check_request, planner, silenced
from flawlens.console import say
from flawlens.evaluation.qualification import statements
from flawlens.evaluation.wording import describe
from flawlens.inference.card import ModelCard
from flawlens.inference.model import Model, load, write_model
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.training import write_training_page
from flawlens.tasks import IMAGE_TASKS
from flawlens.training.launch import leads, process_count
from flawlens.training.overrides import user_settings
from flawlens.training.plan import Plan, as_toml

if TYPE_CHECKING:
    from flawlens.training.planning import Job

MINUTES = 5.0
FEWEST_USEFUL_STEPS = 100


def train(
    data: Data,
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
    good: str | None = None,
    false_alarms: float | None = None,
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
    `good` names the class of good parts, and `false_alarms` the share of them that an anomaly model may reject.
    `config` is a TOML file or a mapping of the settings in docs/training.md. After an interruption, the same call
    goes on from its last checkpoint. Under `torchrun`, the processes train one model together.
    """
    began = time.monotonic()
    output = Path(output)
    require_vacant(output)
    options = {"task": task, "method": method, "simulate": simulate, "steps": steps, "seed": seed, "folds": folds}
    verdicts = {"good": good, "false_alarms": false_alarms}
    switches = {"ensemble": ensemble or None, "pretrained": False if from_scratch else None}
    settings = user_settings(preset, config, options | verdicts | switches)
    check_request(minutes, settings)
    minutes = minutes or MINUTES
    reading = planner(
        data,
        output,
        settings,
        listing=listing,
        labels=labels,
        spacing=spacing,
        from_model=from_model,
        weights=weights,
        minutes=minutes,
    )
    with silenced(not leads()), reading as plan_job:
        return train_job(plan_job(settings), output, minutes=minutes, began=began, device=device)


def train_job(job: "Job", output: Path, *, minutes: float, began: float, device: str | None) -> Model:
    """`minutes` count from `began`, on the `time.monotonic` clock."""
    from flawlens.training import ranks
    from flawlens.training.hardware import choose_device, keep_freed_memory
    from flawlens.training.running import run_job

    processor = choose_device(device)
    keep_freed_memory()
    ranks.join(processor)
    fingerprint = job.fingerprint
    ranks.require_same(int(fingerprint, 16), "data and settings")
    length = f"{job.plan.steps} steps" if job.plan.steps else f"{minutes:g} minute(s) in all"
    together = f", in {process_count()} processes with a batch each," * (process_count() > 1)
    _announce(job.description, job.plan, f"Training on {processor.type}{together} for {length}.")
    checkpoints = output.resolve().with_name(f"{output.resolve().name}.checkpoint-{fingerprint}")
    try:
        trained = run_job(job, deadline=began + 60 * minutes, device=processor, checkpoints=checkpoints)
    except KeyboardInterrupt:
        kept = f" The same command goes on from {checkpoints}." if checkpoints.exists() else ""
        say(f"Interrupted. No model was written.{kept}")
        raise

    ranks.wait_for_all()
    if leads():
        with new_folder(output) as folder:
            write_model(folder, trained.card, trained.files)
            curves = [(history.losses, history.validation) for history in trained.histories]
            write_training_page(
                folder / "training.html", trained.card, curves, data=job.description, plan=as_toml(trained.card.plan)
            )
        if checkpoints.exists():  # A classifier may take no step at all.
            shutil.rmtree(checkpoints)
        _conclude(trained.card)
    ranks.wait_for_all()
    return load(output)


def _announce(description: list[str], plan: Plan, closing: str) -> None:
    say("\n".join(["Data", *(f"  {line}" for line in description)]))
    say("Plan (override any of it with --config FILE.toml)")
    say(as_toml(plan.settings(), indent="  "))
    say(closing)


def _conclude(card: ModelCard) -> None:
    validation = card.validation
    say(f"\nValidation: {validation['basis']}\n{describe(validation['summary'])}")
    if card.task in IMAGE_TASKS:
        say("\n".join(f"{subject}: {text}" for subject, text in statements(validation["summary"]).items()))
    else:
        say("Thresholds: " + ", ".join(f"{n} {t:g}" for n, t in zip(card.classes[1:], card.thresholds, strict=True)))
    if card.task not in IMAGE_TASKS and not card.plan["steps"] and sum(validation["steps"]) < FEWEST_USEFUL_STEPS:
        say(f"There was time for only {sum(validation['steps'])} step(s). Give it more --minutes.")
