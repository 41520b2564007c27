"""Anomaly detection as a task: learn what good parts look like, and set the threshold on parts that were left out."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from flawlens.console import progress_bar
from flawlens.errors import UsageError
from flawlens.evaluation.anomaly import summarise
from flawlens.evaluation.comparison import ImageCall
from flawlens.evaluation.false_alarms import calibrate, calibration_basis
from flawlens.inference.anomaly import anomaly_map, judged
from flawlens.inference.card import ModelCard
from flawlens.inference.engine import Engine
from flawlens.inference.prediction import highest
from flawlens.networks.anomaly import CELL, AnomalyScorer, Features, Mixture, discriminator
from flawlens.networks.layers import Published
from flawlens.training import ranks
from flawlens.training.anomaly_features import Part, gather_features
from flawlens.training.anomaly_fitting import Discriminators, fit_fusion, fit_mixture
from flawlens.training.examples import Example
from flawlens.training.export import export
from flawlens.training.loop import fit
from flawlens.training.plan import Plan, Settings
from flawlens.training.survey import Survey
from flawlens.training.task import ImageTask, Trained, WeightFinder
from flawlens.weights import ENCODERS

if TYPE_CHECKING:
    from flawlens.training.planning import Job

FOLDS = 4
STEPS = 1200
PIXELS_A_STEP = 70_000
MOST_PIXELS = 200e6
MOST_SCORED = 2000
SECONDS_FOR_ALL_STEPS = 60
"""With less time than this left, the discriminators are trained by the clock."""
CLOSING_SECONDS = 5
OPTIMIZER: Settings = {"optimizer": "adam", "learning_rate": 4e-3, "weight_decay": 0.05}


def _suggest(found: Survey, examples: Sequence[Example], wish: Plan) -> Settings:
    if small := [example.name for example in examples if min(example.mask.shape) < 2 * CELL]:
        raise UsageError(f"{small[0]} is under {2 * CELL} pixels wide or high, too small to learn from. Leave it out.")
    if len({example.group for example in examples}) < 2:
        raise UsageError(
            f"The good images ({examples[0].name} and any others) show one part, so none can be left out to set the "
            "threshold. Give images of at least two good parts, and better of 20 or more."
        )
    return {"method": "patches", "normalise": "scan"}


def _build(plan: Plan, channels: int, class_count: int, find: WeightFinder) -> AnomalyScorer:
    torch.manual_seed(plan.seed)
    features = Features(channels, find(ENCODERS["patches"])).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return AnomalyScorer(features, Mixture(), [discriminator()], nn.Linear(2, 1)).eval()


def _learn(job: "Job", *, deadline: float, device: torch.device, checkpoints: Path) -> Trained:
    """The model averages the discriminators of all folds, and has a mixture fitted to all parts."""
    assert isinstance(job.start, AnomalyScorer)
    plan, card, features, fusion = job.plan, job.card, job.start.features, job.start.fusion
    rng = np.random.default_rng(plan.seed)
    torch.manual_seed(plan.seed)

    def seconds_left() -> float:
        return math.inf if plan.steps else ranks.agreed(deadline - CLOSING_SECONDS - time.monotonic())

    folds = _folds(job.examples, rng)
    pixels, until = min((plan.steps or STEPS) * PIXELS_A_STEP, MOST_PIXELS), time.monotonic() + 0.4 * seconds_left()
    cells = gather_features(folds, features.to(device), card.normalisation, rng, pixels=pixels, deadline=until)
    features.cpu()
    mixtures = [fit_mixture([other for other in cells if other is not own], rng) for own in cells]
    heads = Discriminators(discriminator() for _ in folds)
    steps = plan.steps or (STEPS if seconds_left() > SECONDS_FOR_ALL_STEPS else None)
    history = fit(
        heads,
        heads.objective(cells),
        plan.model_copy(update=OPTIMIZER | {"steps": steps}),
        seconds=0.4 * seconds_left(),
        checkpoint=checkpoints / "0.safetensors",
    )
    networks = [AnomalyScorer(features, mixture, [head], fusion) for mixture, head in zip(mixtures, heads, strict=True)]
    fit_fusion(fusion, networks, cells)
    network = AnomalyScorer(features, fit_mixture(cells, rng), heads, fusion)

    scored = _score_held_out(folds, networks, card, time.monotonic() + seconds_left())
    scores, groups = list(scored.values()), [example.group for example in scored]
    threshold, calibration = calibrate(scores, groups, [example.name for example in scored], plan.false_alarms)
    card = card.model_copy(update={"thresholds": (threshold,), "calibration": calibration})
    calls = [ImageCall(card.classes[0], True, judged(score, threshold, card)) for score in scores]
    validation = {
        "basis": calibration_basis(calibration),
        "summary": summarise(calls, card, groups),
        "steps": [len(history.losses)],
        "training_images": len(job.examples),
    }
    files = export([network], channels=card.normalisation.channels).files
    return Trained(card.model_copy(update={"validation": validation}), files, [history])


def _folds(examples: Sequence[Example], rng: np.random.Generator) -> list[list[Part]]:
    by_group = defaultdict(list)
    for index in rng.permutation(len(examples)):
        by_group[examples[index].group].append(examples[index])
    parts: list[Part] = list(by_group.values())
    return [parts[start::FOLDS] for start in range(min(FOLDS, len(parts)))]


def _score_held_out(
    folds: Sequence[Sequence[Part]], networks: Sequence[AnomalyScorer], card: ModelCard, deadline: float
) -> dict[Example, float]:
    """Each image by the network that never saw its part. All parts get a first view before any gets a second."""
    views = [
        [(example, Published([network]).predict) for example in part]
        for across in zip_longest(*folds, fillvalue=())
        for part, network in zip(across, networks, strict=True)
    ]
    turns = [view for each_part in zip_longest(*views) for view in each_part if view][:MOST_SCORED]
    scores, engine = {}, Engine(threads=1)
    with progress_bar() as bar:
        for example, predictor in bar.track(turns, description="Scoring parts that were left out"):
            scores[example] = highest(anomaly_map(example.scan, predictor, card, engine).probabilities, engine)
            if len(scores) >= len(folds) and time.monotonic() > deadline:
                break
    return scores


TASK = ImageTask(_suggest, _build, _learn)
