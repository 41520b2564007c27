"""The ways of making a model smaller, each from a model to new files for its folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from flawlens.api.batch import Batch
from flawlens.api.export_data import Opened, for_calibration
from flawlens.api.export_trial import watched
from flawlens.api.inputs import Job
from flawlens.api.preparing import planner
from flawlens.console import say
from flawlens.datasets.problems import counted
from flawlens.errors import UsageError
from flawlens.inference import runtimes
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE, ModelCard
from flawlens.inference.model import Model, read_verified

OF_THE_RUN = ("folds", "ensemble", "patience", "label_share", "validation_share", "simulated_count")
"""Settings that suited the original's data and length of training, and are chosen anew."""


def fine_tuned(
    model: Model, data: Opened, scratch: Path, *, prune: float | None, binary: bool, steps: int
) -> tuple[ModelCard, dict[str, bytes]]:
    """By the plan that trained the model. It goes on taking and doubting the same images, whatever `data` holds."""
    from flawlens.training.slimming import slimmed

    settings = {key: value for key, value in model.card.plan.items() if key not in OF_THE_RUN} | {"steps": steps}
    if not binary:  # A pruned network starts near its goal, and takes the lower rate of any fine-tuning.
        del settings["learning_rate"]
    say(f"Fine-tuning for {steps} steps on {counted(len(data.dataset.samples), 'image')}.")
    unused: dict[str, Any] = dict.fromkeys(("listing", "labels", "spacing", "weights"))
    with planner(data.dataset, scratch / "model", settings, from_model=model, **unused) as plan_job:
        job = plan_job(settings)
        card = model.card.model_copy(update={"data_hashes": job.card.data_hashes})
        trained = slimmed(replace(job, card=card), prune=prune, binary=binary, checkpoints=scratch / "checkpoints")
    return trained.card, {name: trained.files[name] for name in (GRAPH_FILE, REFERENCE_FILE)}


def quantised(model: Model, data: Opened, block: np.ndarray, scratch: Path) -> dict[str, bytes]:
    """Every runtime must give the same output for the result, on the reference input and on the real `block`."""
    from flawlens.training.weight_storage import with_matrices_as_bytes

    content = read_verified(model.folder, model.card, GRAPH_FILE)
    is_transformer = model.card.task == "classify"
    graph = with_matrices_as_bytes(content) if is_transformer else _calibrated(content, model, data, scratch)
    image = safetensors.numpy.load(read_verified(model.folder, model.card, REFERENCE_FILE))["image"]
    predictors = (start(graph) for start in runtimes.CPU_RUNTIMES.values())
    first, second = ([predictor(image), predictor(block)] for predictor in predictors)
    if not (difference := max(map(runtimes.deviation, first, second))) <= runtimes.TOLERANCE:
        raise UsageError(
            f"In int8, {' and '.join(runtimes.CPU_RUNTIMES)} differ by {difference:.2g} for this network, so its "
            "verdicts would depend on the PC. Leave out --int8."
        )
    return {GRAPH_FILE: graph, REFERENCE_FILE: safetensors.numpy.save({"image": image, "output": first[0]})}


def _calibrated(content: bytes, model: Model, data: Opened, scratch: Path) -> bytes:
    from flawlens.training.quantising import Quantiser
    from flawlens.training.ranges import RangeMeter

    quantiser = Quantiser(content)
    meter = RangeMeter(content, quantiser.tensors, runtimes.RUNTIMES[model.runtime], axes=model.card.geometry.axes)
    jobs = [Job(sample.name, sample.name, sample.read, sample.path) for sample in for_calibration(data)]
    say(f"Calibrating on {counted(len(jobs), 'image')}.")
    results = Batch(watched(model, meter.show), jobs, {}, report=False).run(scratch / "calibration")
    if len(results.errors) == len(jobs):
        raise UsageError(f"No image of {data.source} can be used for calibration. The first: {results.errors[0].error}")
    runtimes.release_memory()
    return quantiser.quantised(meter.ranges())
