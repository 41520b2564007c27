"""`flawlens study`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flawlens.api.preparing import Data, check_request, planner
from flawlens.api.study_folder import earlier_runs, require_same_study, write_study
from flawlens.api.study_runs import Schedule, blaming
from flawlens.console import say
from flawlens.errors import UsageError
from flawlens.evaluation.study import Trial, compare_trials, doubling_gain, judge_labels, ranked, recommended
from flawlens.report.page import REPORT_FILE
from flawlens.report.study import METRIC_NAMES
from flawlens.training import grid as grids
from flawlens.training.launch import process_count
from flawlens.training.overrides import user_settings
from flawlens.training.plan import merged

MINUTES = 2.0
MOST_REPEATS = 20


@dataclass(frozen=True)
class Study:
    """`summary` is the top of `study.json`."""

    folder: Path
    summary: dict[str, Any]
    trials: list[Trial]

    @property
    def report(self) -> Path:
        return self.folder / REPORT_FILE


def study(
    data: Data,
    output: str | Path,
    *,
    grid: str | Path | Mapping[str, Any] | None = None,
    learning_curve: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    repeats: int = 2,
    seed: int | None = None,
    task: str | None = None,
    method: str | None = None,
    listing: str | Path | None = None,
    labels: str | None = None,
    spacing: str | float | Sequence[float] | None = None,
    from_model: str | Path | None = None,
    simulate: str | None = None,
    preset: str | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    weights: str | Path | None = None,
    from_scratch: bool = False,
    device: str | None = None,
) -> Study:
    """Train each variant of `grid`, or on shares of the labels, `repeats` times, and compare the validation scores.

    `minutes` or `steps` is the length of one run. The options that follow `seed` are those of `train`, and the grid
    overrides them. After an interruption, the same call goes on. docs/study.md has the format of the grid.
    """
    output = Path(output)
    if (grid is None) != learning_curve:
        raise UsageError("A study answers one question. Give either `--grid FILE.toml` or `--learning-curve`.")
    if not 1 <= repeats <= MOST_REPEATS:
        raise UsageError(f"--repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
    if process_count() > 1:
        raise UsageError("A study runs in one process. Start it without torchrun.")
    options = {"task": task, "method": method, "simulate": simulate, "steps": steps, "seed": seed}
    common = user_settings(preset, config, options | {"pretrained": False if from_scratch else None})
    variants = []
    for variant in grids.learning_curve() if grid is None else grids.read_grid(grid):
        with blaming(variant):
            settings = user_settings(None, merged(common, variant.settings), {})
            check_request(minutes, settings)
        variants.append(replace(variant, settings=settings))
    earlier = earlier_runs(output)

    first = variants[0].settings
    with planner(
        data,
        output,
        first,
        listing=listing,
        labels=labels,
        spacing=spacing,
        from_model=from_model,
        weights=weights,
        minutes=minutes or MINUTES,
    ) as plan_job:
        schedule = Schedule(plan_job, repeats=repeats, minutes=minutes or MINUTES, device=device)
        schedule.add(variants, by_size=learning_curve)
        require_same_study(output, earlier, [slot.key for slot in schedule.slots])
        about = {
            "question": "learning-curve" if learning_curve else "grid",
            "data": str(data) if isinstance(data, str | Path) else "Arrays",
            "metric": schedule.metric,
            "length": schedule.length,
            "runs_planned": len(schedule.slots),
        }
        try:
            for _ in schedule.carry_out(output, earlier):
                summary = _write(output, schedule.trials, about)
        except KeyboardInterrupt:
            say("Interrupted. The same command goes on with the study.")
            raise
    return Study(output, summary, schedule.trials)


def _write(folder: Path, trials: list[Trial], about: dict[str, Any]) -> dict[str, Any]:
    curve, order = about["question"] == "learning-curve", ranked(trials)
    conclude = judge_labels if curve else compare_trials
    runs = [run for trial in trials for run in trial.runs]
    finished = len(runs) == about["runs_planned"]
    best = recommended(trials) if finished and not curve else None
    summary = about | {
        "runs_done": len(runs),
        "runs_failed": sum(run.status == "failed" for run in runs),
        "finished": finished,
        "conclusion": conclude(trials, METRIC_NAMES[about["metric"]]) if order else "No run has a score.",
        "best": best and best.levels,
        "doubling": doubling_gain(trials) if curve else None,
    }
    write_study(folder, trials, summary, best)
    return summary
