"""The table and the page of a study."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from flawlens.evaluation.study import Trial, noise, ranked, standing
from flawlens.formats.tables import write_table
from flawlens.report import charts
from flawlens.report.page import write_page

METRIC_NAMES = {"mean_iou": "mean IoU", "ap50": "AP50"}


def write_study_table(path: Path, trials: Sequence[Trial]) -> None:
    rows = [
        trial.levels
        | {"seed": run.seed, "status": run.status, "score": run.score}
        | dict(zip(("score_low", "score_high"), run.interval or (None, None), strict=True))
        | (run.scores or {})
        | {"standing": standing(trials, trial), "training_images": trial.training_images, "split": trial.split}
        | {"steps_taken": run.steps, "seconds": run.seconds, "problem": run.problem, "run": run.key}
        for trial in trials
        for run in trial.runs
    ]
    fullest = max(rows, key=len)
    write_table(path, list(fullest), rows)


def write_study_page(path: Path, trials: Sequence[Trial], summary: Mapping[str, Any]) -> None:
    metric, order = METRIC_NAMES[summary["metric"]], ranked(trials)
    curve = summary["question"] == "learning-curve"
    rows = [
        {
            "trial": trial,
            "standing": standing(trials, trial),
            "noise": noise(trials, order[0], trial) if trial.reliable and trial is not order[0] else None,
        }
        for trial in (trials if curve else [*order, *(trial for trial in trials if not trial.scores)])
    ]
    if curve:
        figures = {"": _against([(trial.training_images, trial) for trial in order], "training images", metric)}
    else:
        figures = dict(_factor_charts(trials, metric))
    scores = [score for trial in trials for score in trial.scores]
    write_page(
        path,
        "study.html",
        summary=summary,
        metric=metric,
        curve=curve,
        rows=rows,
        figures=figures if scores else {},
        span=(min(scores, default=0), max(scores, default=1)),
        bases={trial.split: trial.basis for trial in trials},
        repeated=any(len(trial.scores) > 1 for trial in trials),
    )


def _factor_charts(trials: Sequence[Trial], metric: str) -> Iterator[tuple[str, Markup]]:
    """Each from the combinations of the other factors in which all its levels have a score, so as to be fair."""
    for factor in trials[0].levels:
        levels = list(dict.fromkeys(trial.levels[factor] for trial in trials))
        alike: dict[tuple[str, ...], list[Trial]] = {}
        for trial in ranked(trials):
            alike.setdefault(tuple(level for key, level in trial.levels.items() if key != factor), []).append(trial)
        most = max(map(len, alike.values()), default=0)
        fullest = next(({t.levels[factor] for t in group} for group in alike.values() if len(group) == most), set())
        fair = [trial for group in alike.values() if {t.levels[factor] for t in group} == fullest for trial in group]
        if most < 2:
            continue
        if all(level.replace(".", "", 1).isdecimal() for level in levels):
            yield factor, _against([(float(trial.levels[factor]), trial) for trial in fair], factor, metric)
        else:
            means = {
                level: float(np.mean([trial.mean for trial in fair if trial.levels[factor] == level]))
                for level in levels
                if level in fullest
            }
            yield factor, charts.bar(means, x_label=metric, colours=dict.fromkeys(means, charts.PALETTE[0]))


def _against(places: Sequence[tuple[float, Trial]], x_label: str, metric: str) -> Markup:
    dots = [(place, score) for place, trial in places for score in trial.scores]
    steps = sorted({place for place, _ in dots})
    means = [np.mean([trial.mean for place, trial in places if place == step]) for step in steps]
    runs = ([place for place, _ in dots], [score for _, score in dots])
    return charts.scatter({"runs": runs}, lines={"mean": (steps, means)}, x_label=x_label, y_label=metric)
