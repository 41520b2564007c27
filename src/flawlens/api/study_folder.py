"""The folder of a study. It is rewritten after every run, and an interrupted study resumes from `study.json`."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from flawlens.errors import UsageError
from flawlens.evaluation.study import Run, Trial, standing
from flawlens.outputs import require_vacant
from flawlens.report.page import REPORT_FILE
from flawlens.report.study import write_study_page, write_study_table
from flawlens.training.plan import as_toml
from flawlens.version import __version__

FORMAT_VERSION = 1
RECORD_FILE = "study.json"


def earlier_runs(folder: Path) -> dict[str, Run]:
    """By key. A run that failed for another reason than diverging is left out, and so is tried again."""
    path = folder / RECORD_FILE
    if not path.exists():
        require_vacant(folder)
        return {}
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer flawlens than {__version__}. Upgrade flawlens.")
        runs = TypeAdapter(list[Run]).validate_python([run for each in record["variants"] for run in each["runs"]])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or is no study. Choose another output folder.") from error
    return {run.key: run for run in runs if run.status != "failed"}


def require_same_study(folder: Path, earlier: Collection[str], planned: Collection[str]) -> None:
    if foreign := set(earlier) - set(planned):
        raise UsageError(
            f"{folder} holds {len(foreign)} run(s) with other data, settings, seeds or length than this study has. "
            "Give the same command as before (more values or --repeats may be added), or choose another output folder."
        )


def write_study(folder: Path, trials: Sequence[Trial], summary: Mapping[str, Any], best: Trial | None) -> None:
    variants = [
        asdict(trial) | {"mean": trial.mean if trial.scores else None, "standing": standing(trials, trial)}
        for trial in trials
    ]
    record = {"format_version": FORMAT_VERSION, "product_version": __version__, **summary, "variants": variants}
    unfinished = folder / f".{RECORD_FILE}"
    unfinished.write_text(json.dumps(record, indent=1), "utf-8")
    unfinished.replace(folder / RECORD_FILE)
    if any(trial.runs for trial in trials):
        write_study_table(folder / "study.csv", trials)
    write_study_page(folder / REPORT_FILE, trials, summary)
    if best:
        (folder / "best.toml").write_text(as_toml(best.settings) + "\n", "utf-8")
    else:
        (folder / "best.toml").unlink(missing_ok=True)
