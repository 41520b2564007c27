"""Train, validate and export the networks of a segmentation job within its time."""

import copy
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from flawlens.console import say
from flawlens.datasets.splits import Fold, Piece
from flawlens.evaluation.segmentation import score_image, summarise
from flawlens.inference.card import Geometry, ModelCard
from flawlens.inference.decoding import decode
from flawlens.inference.prediction import predict
from flawlens.inference.runtimes import Predictor
from flawlens.training.calibration import HeldOut, choose_thresholds
from flawlens.training.checkpoint import History
from flawlens.training.export import export, measure_geometry
from flawlens.training.loop import fit
from flawlens.training.losses import segmentation_loss
from flawlens.training.planning import Job
from flawlens.training.sampling import Sampler
from flawlens.training.stepping import Objective

VALIDATION_PIXELS = 1_000_000
"""The validation loss is taken on a fixed set of crops of about this many pixels."""

VALIDATION_BLOCK_PIXELS = 2048 * 2048
CLOSING_SECONDS = 2.5


@dataclass(frozen=True, eq=False)
class Trained:
    card: ModelCard
    files: dict[str, bytes]
    histories: list[History]


def train_segmentation(job: Job, *, deadline: float, device: torch.device, checkpoints: Path) -> Trained:
    """`deadline` is on the `time.monotonic` clock, and leaves room for everything that follows the last step."""
    plan, channels = job.plan, job.normalisation.channels
    to_onnx = partial(export, class_count=len(job.dataset.classes), channels=channels)
    geometry = measure_geometry(job.start, channels)
    folds = list(job.split.folds)
    if plan.folds > 1 and not plan.ensemble:
        folds.append(Fold([Piece(index, example.whole) for index, example in enumerate(job.examples)], []))

    # A rehearsal shows how long the closing work takes on this PC, and that it works, before time goes into training.
    started = time.monotonic()
    rehearsal = to_onnx([job.start]).predictor
    export_seconds = time.monotonic() - started
    rehearsal(np.zeros((1, channels, 512, 512), np.float32))
    pixel_seconds = (time.monotonic() - started - export_seconds) / 512**2
    del rehearsal
    closing = [
        export_seconds * (1 + plan.ensemble)
        + pixel_seconds * sum(job.examples[p.index].mask.size for p in fold.validation)
        for fold in folds
    ]

    networks, histories, held_out = [], [], []
    for number, fold in enumerate(folds):
        if len(folds) > 1:
            say(f"Fold {number + 1} of {plan.folds}" if fold.validation else "The final network, on all the data")
        network = copy.deepcopy(job.start).to(device)
        objective = _objective(job, fold)
        seconds = (deadline - time.monotonic() - sum(closing[number:]) - CLOSING_SECONDS) / (len(folds) - number)
        histories.append(
            fit(network, objective, plan, seconds=seconds, checkpoint=checkpoints / f"{number}.safetensors")
        )
        networks.append(network)
        exported = to_onnx([network])
        held_out += [_predict_piece(job, piece, exported.predictor, geometry) for piece in fold.validation]
    files = (to_onnx(networks) if plan.ensemble else exported).files
    return Trained(_card(job, geometry, held_out, histories), files, histories)


def _objective(job: Job, fold: Fold) -> Objective:
    plan = job.plan
    training = Sampler(job.examples, fold.training, job.normalisation, plan)
    validation = Sampler(job.examples, fold.validation, job.normalisation, plan)
    rng = np.random.default_rng(plan.seed)
    batch_count = 1 + VALIDATION_PIXELS // (plan.batch_size * plan.crop**2) if validation.anywhere else 0
    batches = [validation.batch(rng, augment=False) for _ in range(batch_count)]
    return Objective(training.batch, partial(segmentation_loss, dice_weight=plan.dice_weight), batches)


def _predict_piece(job: Job, piece: Piece, predictor: Predictor, geometry: Geometry) -> HeldOut:
    example = job.examples[piece.index]
    probabilities = predict(
        example.scan,
        predictor,
        normalisation=job.normalisation,
        geometry=geometry,
        flaw_classes=len(job.dataset.classes) - 1,
        block_pixels=VALIDATION_BLOCK_PIXELS,
    ).probabilities
    valid = None if example.valid is None else example.valid[piece.window]
    found = probabilities[:, *piece.window].copy()
    return HeldOut(example.group, found, example.mask[piece.window], valid, example.scan.spacing)


def _card(job: Job, geometry: Geometry, held_out: list[HeldOut], histories: list[History]) -> ModelCard:
    classes, plan = job.dataset.classes, job.plan
    thresholds = (plan.threshold,) * (len(classes) - 1) if plan.threshold else choose_thresholds(held_out, len(classes))
    scores = [
        score_image(
            decode(piece.probabilities, thresholds, job.min_areas),
            piece.mask,
            piece.valid,
            class_count=len(classes),
            spacing=piece.spacing,
        )
        for piece in held_out
    ]
    spacings = [size for example in job.examples for size in example.scan.spacing or ()]
    return ModelCard(
        classes=classes,
        legend=job.dataset.legend,
        normalisation=job.normalisation,
        geometry=geometry,
        spacing_range_mm=(min(spacings), max(spacings)) if spacings else None,
        layer_axes=job.layer_axes,
        thresholds=thresholds,
        min_areas=job.min_areas,
        plan=plan.model_dump(),
        validation={
            "basis": _basis(job),
            "summary": summarise(scores, classes, groups=[piece.group for piece in held_out]),
            "steps": [len(history.losses) for history in histories],
        },
        data_hashes=_seen_images(job),
    )


def _seen_images(job: Job) -> dict[str, str]:
    own = {example.name: example.hash for example in job.examples}
    hashes = set(own.values())
    earlier = job.base.card.data_hashes if job.base else {}
    return {f"base model/{name}": known for name, known in earlier.items() if known not in hashes} | own


def _basis(job: Job) -> str:
    sentences = [job.split.basis]
    if job.plan.folds > 1:
        kept = "The model averages all folds" if job.plan.ensemble else "The model was then trained on all the data"
        sentences.append(f"Each part was scored by the fold that had not seen it. {kept}")
    if job.plan.threshold is None or job.plan.patience:
        chosen = "stopping point" if job.plan.threshold else "thresholds"
        sentences.append(f"The same data chose the {chosen}, which flatters the score slightly")
    held = {job.examples[piece.index].hash for fold in job.split.folds for piece in fold.validation}
    if job.base and (seen := held & set(job.base.card.data_hashes.values())):
        sentences.append(f"The base model had already seen {len(seen)} of these images, so the score is too high")
    return ". ".join(sentences) + "."
