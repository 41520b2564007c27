"""Run an original and its export on the same images, through the path that `inspect` takes."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flawlens.api.evaluate import evaluate
from flawlens.api.export_data import Opened, labelled_by
from flawlens.api.judging import GivenRules
from flawlens.errors import UsageError
from flawlens.inference.model import Model
from flawlens.inference.runtimes import release_memory
from flawlens.report.records import ImageResult

METRICS = {"ap50": "AP50", "mean_iou": "mean IoU", "auroc": "AUROC", "balanced_accuracy": "balanced accuracy"}
TIMINGS = 5


@dataclass(frozen=True)
class Outcome:
    metric: str
    score: float
    verdicts: dict[str, str]
    seen_in_training: int
    unscored: list[str]


def watched(model: Model, watch: Callable[[np.ndarray], None]) -> Model:
    """`watch` is shown each block that goes into the network."""

    def predictor(batch: np.ndarray) -> np.ndarray:
        watch(batch)
        return model.predictor(batch)

    return replace(model, predictor=predictor)


class Trial:
    """Runs the original at once. `block` is the largest input that its network got."""

    def __init__(self, original: Model, data: Opened, rules: GivenRules | None, scratch: Path) -> None:
        self._data, self._rules, self._scratch = data, rules, scratch
        self._dataset = data.dataset if data.is_labelled else labelled_by(original, data.dataset)
        self.block = np.empty(0)
        self.original = self.run(watched(original, self._keep_largest))

    def _keep_largest(self, batch: np.ndarray) -> None:
        self.block = max(self.block, batch, key=np.size)

    def run(self, model: Model) -> Outcome:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            results = evaluate(model, self._dataset, Path(folder, "results"), rules=self._rules, report=False)
        release_memory()
        summary = results.summary
        key = next(key for key in METRICS if key in summary)
        metric, score = METRICS[key], summary[key]
        if score is None:
            raise UsageError(
                f"The images of {self._data.source} on which the export is checked give no {metric}, since they show "
                "no flaw, or are all of one class. Give others with --validation."
                + "".join(f" Left out: {image.error}" for image in results.errors[:1])
            )
        if not self._data.is_labelled and key == "mean_iou":
            # One pixel along an outline is a large share of a thin flaw, and neither model need be right about it.
            metric, score = "F1", statistics.fmean(each["f1"] for each in summary["classes"].values() if each["flaws"])
        metric += " against the original" * (not self._data.is_labelled)
        verdicts = {image.name: _verdict(image, model) for image in results.images}
        return Outcome(metric, score, verdicts, len(summary["seen_in_training"]), list(summary["unscored"]))

    def seconds(self, model: Model) -> float:
        def once() -> float:
            started = time.perf_counter()
            model.predictor(self.block)
            return time.perf_counter() - started

        fastest = min(once() for _ in range(TIMINGS))
        release_memory()
        return fastest


def _verdict(image: ImageResult, model: Model) -> str:
    """Where nothing accepts or rejects, what counts is whether any flaw is found."""
    if model.card.task == "classify":
        return f"{image.verdict} as {image.class_name}"
    if image.is_judged or image.error:
        return image.verdict
    return f"{image.verdict} {'without' if image.class_name == model.classes[0] else 'with'} findings"
