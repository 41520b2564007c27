"""Apply a user's rules to what a model found, and to what the labels say."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from flawlens.console import say
from flawlens.errors import UsageError
from flawlens.evaluation.comparison import Comparison
from flawlens.findings import Inspection
from flawlens.inference.engine import Engine
from flawlens.inference.model import Model
from flawlens.measure.rules.flaws import Flaws
from flawlens.measure.rules.limits import Limits
from flawlens.measure.rules.schema import Rules
from flawlens.measure.rules.verdicts import Judgement, judge
from flawlens.report.records import Record
from flawlens.scan import Scan
from flawlens.tasks import IMAGE_TASKS

GivenRules = str | Path | Mapping[str, Any]


class Judge:
    """Mistakes in the rules are raised here, before any image is read.

    A model that is `on_trial` is being scored against labels, so what its validation showed needs no warning.
    """

    def __init__(self, rules: GivenRules, model: Model, threshold: float | None, *, on_trial: bool = False) -> None:
        if model.card.task == "classify":
            raise UsageError(
                f"{model.name} sorts whole images and measures no flaws that rules could limit. Leave out --rules; "
                "it accepts and rejects if it was trained with a good class (`--good CLASS`)."
            )
        self.rules = Rules(rules, model.classes)
        self._model, self._thresholds = model, model.thresholds(threshold)
        self._weaknesses = [] if on_trial else list(_weaknesses(model))

    def describe(self, images: Sequence[str] | None) -> Record:
        """For results.json, given the names of the batch. Also tells the user what weakens the verdicts."""
        warnings = [*(self.rules.idle_patterns(images) if images else ()), *self._weaknesses]
        for warning in warnings:
            say(warning)
        return self.rules.describe() | {"warnings": warnings}

    def decide(
        self, record: Record, scan: Scan, inspection: Inspection, comparison: Comparison | None, engine: Engine
    ) -> Judgement:
        """Also enters the verdict in the image's `record`."""
        grid = (scan.grid[0] - scan.databar_rows, *scan.grid[1:])
        limits = Limits(self.rules, record["image"], grid, inspection.spacing)
        flaws = Flaws(inspection.findings, inspection.mask, len(grid))
        judgement = judge(
            limits, flaws, doubts=inspection.doubts, at_ends_of_band=self._band(inspection, len(grid), engine)
        )

        record |= {"verdict": judgement.verdict, "rule": judgement.rule, "reason": judgement.reason}
        broken: dict[int, dict[str, None]] = {}
        for breach in judgement.breaches:
            for number in breach.numbers if breach.flaws is flaws else ():
                broken.setdefault(number, {})[breach.rule] = None
        record["findings"].breaks = {number: "; ".join(rules) for number, rules in broken.items()}
        # Labels that leave part of the image out cannot show that it is acceptable.
        if comparison and limits.rules:
            by_labels = judge(limits, Flaws(comparison.flaws, comparison.truth, len(grid))).verdict
            if by_labels == "reject" or (by_labels == "accept" and comparison.fully_labelled):
                record["totals"]["verdict_by_labels"] = by_labels
        return judgement

    def _band(self, inspection: Inspection, axes: int, engine: Engine) -> list[tuple[float, Callable[[], Flaws]]]:
        """A band that lies to one side of a class's threshold reaches up or down to it."""
        ends = [
            (score, tuple(outer(score, threshold) for threshold in self._thresholds))
            for score, outer in zip(self.rules.book.review_scores or (), (min, max), strict=False)
        ]
        found_at = partial(self._found_at, inspection, axes, engine)
        return [(score, partial(found_at, at)) for score, at in ends if at != self._thresholds]

    def _found_at(self, inspection: Inspection, axes: int, engine: Engine, thresholds: Sequence[float]) -> Flaws:
        if inspection.probabilities is None:
            boxes = (*inspection.findings, *inspection.candidates)
            return Flaws([box for box in boxes if box.score >= thresholds[box.class_number - 1]], None, axes)
        own = engine.within(f"at {min(thresholds):g} to {max(thresholds):g}")
        found = self._model.measure(inspection.probabilities, thresholds, inspection.spacing, own)
        return Flaws(found.findings, found.mask, axes)


def _weaknesses(model: Model) -> Iterator[str]:
    summary = {} if model.card.task in IMAGE_TASKS else model.card.validation.get("summary") or {}
    for name, scores in summary.get("classes", {}).items():
        if (found := scores["found"] - scores.get("undersized", 0)) < scores["flaws"] / 2:
            yield (
                f"In validation this model found only {found} of {scores['flaws']} flaws of the class {name}"
                f"{' at half their length or more' * (found < scores['found'])}, so it may accept flawed parts. "
                "Count its escapes with `flawlens evaluate --rules`."
            )
