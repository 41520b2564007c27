"""The page in a model folder: scores, loss curves and the plan."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flawlens.evaluation.wording import caveats, headline, score_table
from flawlens.inference.card import ModelCard
from flawlens.report import charts
from flawlens.report.page import write_page

Curves = tuple[Sequence[float], Sequence[tuple[int, float]]]
"""The training loss of every step, and (step, validation loss) pairs."""

CURVE_POINTS = 100


def write_training_page(path: Path, card: ModelCard, runs: Sequence[Curves], *, data: Sequence[str], plan: str) -> None:
    summary = card.validation["summary"]
    write_page(
        path,
        "training.html",
        card=card,
        main=next(iter(headline(summary).items())),
        scores=score_table(summary),
        caveats=caveats(summary),
        curves=[_loss_chart(*run) for run in runs],
        data=data,
        plan=plan,
    )


def _loss_chart(losses: Sequence[float], validation: Sequence[tuple[int, float]]) -> str:
    stretches = np.array_split(np.column_stack([np.arange(1, len(losses) + 1), losses]), min(len(losses), CURVE_POINTS))
    series = {"training": tuple(np.transpose([stretch.mean(0) for stretch in stretches]))}
    if validation:
        series["validation"] = tuple(np.transpose(validation))
    return charts.line(series, x_label="step", y_label="loss", log_y=True)
