"""The outcome of `strength`: as data, as a sentence and as a page."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from flawlens.formats.tables import write_table
from flawlens.measure.strength import CONFIDENCE, Calibration, Specimen, Study
from flawlens.report import charts
from flawlens.report.page import REPORT_FILE, number, write_page
from flawlens.report.records import Record
from flawlens.version import __version__

FORMAT_VERSION = 1


def summarise(study: Study, calibration: Calibration) -> Record:
    """The content of strength.json."""
    held_out = zip(study.tested, calibration.held_out.tolist(), strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "flawlens_version": __version__,
        "class": study.class_name,
        "quantity": study.quantity,
        "predicts": calibration.predicts,
        "conclusion": _conclusion(study, calibration),
        "relation": asdict(calibration.relation) if calibration.predicts else None,
        "tested_range": [float(calibration.values.min()), float(calibration.values.max())],
        "confidence": CONFIDENCE,
        "validation": {
            "specimens": len(study.tested),
            "groups": calibration.groups,
            "folds": calibration.folds,
            "rmse": calibration.rmse,
            "rmse_of_mean": calibration.rmse_of_mean,
            "folds_choosing_same_measure": calibration.agreement,
            "p_value": calibration.chance,
        },
        "specimens": [
            *(_row(specimen, "tested", predicted=predicted) for specimen, predicted in held_out),
            *(_prediction(specimen, calibration) for specimen in study.untested),
        ],
        "unmatched_rows": study.unmatched_rows,
        "left_out": study.left_out,
    }


def write_strength(folder: Path, summary: Record, calibration: Calibration, *, source: str) -> None:
    (folder / "strength.json").write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", "utf-8")
    specimens = summary["specimens"]
    rows = [{"image": image} | row | row["measures"] for row in specimens for image in row["images"]]
    rows += [{"image": image, "status": reason} for image, reason in summary["left_out"].items()]
    columns = ["image", "status", "group", "strength", "predicted", "low", "high", *specimens[0]["measures"]]
    write_table(folder / "strength.csv", columns, rows)
    write_page(
        folder / REPORT_FILE,
        "strength.html",
        **summary,
        source=source,
        measure=calibration.relation.measure,
        label=_label(calibration.relation.measure),
        formula=_formula(calibration),
        charts=_charts(summary, calibration),
    )


def _row(specimen: Specimen, status: str, **estimates: float) -> Record:
    row = {
        "images": list(specimen.images),
        "status": status,
        "group": specimen.group + 1,
        "strength": specimen.strength,
    }
    rounded = {key: float(f"{value:.6g}") for key, value in estimates.items()}
    return row | dict.fromkeys(("predicted", "low", "high")) | rounded | {"measures": specimen.measures}


def _prediction(specimen: Specimen, calibration: Calibration) -> Record:
    if not calibration.predicts:
        return _row(specimen, "not predicted")
    value = np.array(specimen.measures[calibration.relation.measure])
    predicted, margin = float(calibration.relation(value)), float(calibration.margin(value))
    low, high = calibration.values.min(), calibration.values.max()
    # A little past the tested widths a straight line still serves; far past them it says nothing.
    if predicted <= 0 or not low - (high - low) / 4 <= value <= high + (high - low) / 4:
        return _row(specimen, "too far outside the tested range")
    status = "predicted" if low <= value <= high else "extrapolated"
    return _row(specimen, status, predicted=predicted, low=max(predicted - margin, 0), high=predicted + margin)


def _label(measure: str) -> str:
    """width_mean_mm becomes "mean width (mm)"."""
    _, statistic, unit = measure.split("_")
    names = {"mean": "mean", "deviation": "deviation of the", "p95": "95th-percentile", "max": "maximum"}
    return f"{names[statistic]} width ({unit})"


def _formula(calibration: Calibration) -> str:
    relation = calibration.relation
    term = f"ln({relation.measure})" if relation.logarithmic else relation.measure
    sign = "-" if relation.slope < 0 else "+"
    return f"{number(relation.intercept, 4)} {sign} {number(abs(relation.slope), 4)} × {term}"


def _conclusion(study: Study, calibration: Calibration) -> str:
    errors = (
        f"On {len(study.tested)} specimens, each held out in turn, the error (RMSE) is {number(calibration.rmse)}, "
        f"against {number(calibration.rmse_of_mean)} for predicting the mean. "
        f"A test against shuffled strengths gives p = {calibration.chance:.2g}."
    )
    if not calibration.predicts:
        return f"These specimens show no reliable relation between band and strength, so none is predicted. {errors}"
    trend = "falls" if calibration.relation.slope < 0 else "rises"
    return f"Strength {trend} as the {_label(calibration.relation.measure)} grows. {errors}"


def _charts(summary: Record, calibration: Calibration) -> dict[str, str]:
    quantity, relation = summary["quantity"], calibration.relation
    strengths = [row["strength"] for row in summary["specimens"] if row["status"] == "tested"]
    dots, lines = {"tested": (calibration.values, strengths)}, {}
    if calibration.predicts:
        x = np.linspace(calibration.values.min(), calibration.values.max(), 60)
        y, margin = relation(x), calibration.margin(x)
        lines = {"fit": (x, y), "upper limit": (x, y + margin), "lower limit": (x, y - margin)}
    colours = {"fit": charts.PALETTE[1]} | dict.fromkeys(("upper limit", "lower limit", "exact"), "#aab4bf")
    span = [min(strengths), max(strengths)]
    return {
        "relation": charts.scatter(
            dots, lines=lines, x_label=_label(relation.measure), y_label=quantity, colours=colours
        ),
        "held_out": charts.scatter(
            {"held out": (strengths, calibration.held_out)},
            lines={"exact": (span, span)},
            x_label=f"measured {quantity}",
            y_label=f"predicted {quantity}",
            colours=colours,
        ),
    }
