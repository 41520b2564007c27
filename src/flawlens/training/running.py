"""Train, validate and export the networks of a job within its time."""

import copy
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from flawlens.console import say
from flawlens.datasets.splits import Fold
from flawlens.inference.model import Model
from flawlens.training.checkpoint import History
from flawlens.training.export import export
from flawlens.training.loop import fit
from flawlens.training.plan import Plan
from flawlens.training.planning import Job
from flawlens.training.segmentation import SCORED_SIDE
from flawlens.training.stepping import Objective
from flawlens.training.task import ImageTask, Task, Trained

VALIDATION_PIXELS = 1_000_000
"""The validation loss is taken on a fixed set of crops of about this many pixels."""
MOST_VALIDATION_BATCHES = 8

REHEARSED = {2: (512, 512), 3: (64, 64, 64)}
SPECIMEN_SECONDS = 0.3
CLOSING_SECONDS = 2.5
FINAL_SLOWDOWN = 2


def run_job(job: Job, *, deadline: float, device: torch.device, checkpoints: Path) -> Trained:
    """`deadline` is on the `time.monotonic` clock, and leaves room for everything that follows the last step."""
    plan, task = job.plan, job.task
    if isinstance(task, ImageTask):
        return task.learn(job, deadline=deadline, device=device, checkpoints=checkpoints)
    to_onnx = partial(export, channels=job.card.normalisation.channels)
    closing = _closing_seconds(job)
    goes_on = plan.folds == 1 and len(job.folds) == 2
    shares = [1 - plan.final_share, plan.final_share] if goes_on else [1.0] * len(job.folds)

    networks: list = []
    histories: list[History] = []
    held_out, groups = [], []
    for number, fold in enumerate(job.folds):
        own = plan.model_copy(update={"steps": plan.steps and max(1, round(plan.steps * shares[number]))})
        if not fold.validation:
            say("Going on with all the data" if goes_on else "The final network, on all the data")
        elif plan.folds > 1:
            say(f"Fold {number + 1} of {plan.folds}")
        if goes_on and number:
            network = networks.pop()
            own = own.model_copy(update={"learning_rate": histories[0].learning_rate / FINAL_SLOWDOWN})
        else:
            network = copy.deepcopy(job.start).to(device)
        objective = _objective(job, task, fold, own)
        left = deadline - time.monotonic() - sum(closing[number:]) - CLOSING_SECONDS
        seconds = left * shares[number] / sum(shares[number:])
        histories.append(
            fit(network, objective, own, seconds=seconds, checkpoint=checkpoints / f"{number}.safetensors")
        )
        networks.append(network)
        exported = to_onnx([network])
        model = Model(checkpoints, job.card, "", "", exported.predictor)
        held_out += [task.hold_out(model, job.examples[piece.index], piece.window) for piece in fold.validation]
        groups += [job.examples[piece.index].group for piece in fold.validation]

    card = job.card
    if plan.threshold is None:
        card = card.model_copy(update={"thresholds": task.calibrate(held_out, len(card.classes), groups)})
    validation = {
        "basis": _basis(job),
        "summary": task.score(held_out, card, groups),
        "steps": [len(history.losses) for history in histories],
        "training_images": len({p.index for p in job.folds[0].training if not job.examples[p.index].origin}),
    }
    files = (to_onnx(networks) if plan.ensemble else exported).files
    return Trained(card.model_copy(update={"validation": validation}), files, histories)


def _closing_seconds(job: Job) -> list[float]:
    """Per fold. A rehearsal shows how long the work after training takes on this PC, and that it works."""
    channels = job.card.normalisation.channels
    started = time.monotonic()
    rehearsal = export([job.start], channels=channels).predictor
    export_seconds = time.monotonic() - started
    stride = job.card.geometry.stride
    blank = np.zeros((1, channels, *(side + -side % stride for side in REHEARSED[job.plan.axes])), np.float32)
    rehearsal(blank)
    pixel_seconds = (time.monotonic() - started - export_seconds) / blank[0, 0].size
    pixels = [each.mask.size * job.card.resizing.zoom(each.mask.shape) ** 2 for each in job.examples]
    if job.plan.axes == 3:
        pixels = [min(count, SCORED_SIDE**3) + SPECIMEN_SECONDS / pixel_seconds for count in pixels]
    return [
        export_seconds * (1 + job.plan.ensemble) + pixel_seconds * sum(pixels[piece.index] for piece in fold.validation)
        for fold in job.folds
    ]


def _objective(job: Job, task: Task, fold: Fold, plan: Plan) -> Objective:
    training = task.sampler(job.examples, fold.training, job.card.normalisation, plan)
    validation = task.sampler(job.examples, fold.validation, job.card.normalisation, plan)
    rng = np.random.default_rng(plan.seed)
    batch_count = min(1 + VALIDATION_PIXELS // (plan.batch_size * plan.crop**plan.axes), MOST_VALIDATION_BATCHES)
    if plan.steps and plan.axes == 3:  # Validating would take longer than a short run itself.
        batch_count = min(batch_count, 1 + plan.steps // 100)
    batches = [validation.batch(rng, augment=False) for _ in range(batch_count) if validation.anywhere.members]
    return Objective(training.batch, task.loss(plan), batches)


def _basis(job: Job) -> str:
    sentences = [job.basis]
    if job.plan.folds > 1:
        kept = "The model averages all folds" if job.plan.ensemble else "The model was then trained on all the data"
        sentences.append(f"Each part was scored by the fold that had not seen it. {kept}")
    elif job.plan.final_share:
        sentences.append(
            f"The model was scored before its last {job.plan.final_share:.0%} of training, on all the data"
        )
    if job.plan.threshold is None or job.plan.patience:
        chosen = "stopping point" if job.plan.threshold else "thresholds"
        sentences.append(f"The same data chose the {chosen}, which flatters the score slightly")
    held = {job.examples[piece.index].hash for fold in job.folds for piece in fold.validation}
    if job.base and (seen := held & set(job.base.card.data_hashes.values())):
        sentences.append(f"The base model had already seen {len(seen)} of these images, so the score is too high")
    return ". ".join(sentences) + "."
