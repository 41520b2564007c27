"""The charts of an evaluation: probability of detection, and what other thresholds would give."""

import numpy as np
from markupsafe import Markup

from flawlens.evaluation.qualification import sized
from flawlens.report import charts
from flawlens.report.pictures import css_colour
from flawlens.report.records import Record

PERCENT = (0, 100)
SIZES = {"a50": "a50", "a90": "a90", "a90_95": "a90/95", "a90_95_wald": "a90/95 by Wald's band"}


def pod_figures(pod: Record) -> list[Record]:
    return [
        curve | {"name": name, "chart": _pod_chart(curve, pod), "sizes": _sizes(curve, pod["unit"])}
        for name, curve in pod["classes"].items()
        if curve["flaws"]
    ]


def _sizes(curve: Record, unit: str) -> dict[str, str]:
    names = SIZES | ({"a90_95_over_parts": "a90/95 over parts"} if curve["repeated_views"] else {})
    return {name: sized(curve[key], unit) for key, name in names.items()} if curve["curve"] else {}


def _pod_chart(curve: Record, pod: Record) -> Markup:
    observed = np.transpose([(each["median"], 100 * each["found"] / each["flaws"]) for each in curve["observed"]])
    lines = {"90%": (curve["size_range"], (90, 90))}
    if fitted := curve["curve"]:
        names = {"upper": "upper 95% bound", "pod": "fitted", "lower": "lower 95% bound"}
        lines |= {name: (fitted["size"], np.multiply(fitted[key], 100)) for key, name in names.items()}
    colours = {"observed": "#1b2530", "90%": "#b9c2cc", "fitted": "#1763a6"}
    return charts.scatter(
        {"observed": tuple(observed)},
        lines=lines,
        x_label=f"{pod['size']} ({pod['unit']})",
        y_label="probability of detection (%)",
        log_x=True,
        y_span=PERCENT,
        colours=colours | {"upper 95% bound": "#a9c8e6", "lower 95% bound": "#e07b00"},
    )


def threshold_figures(summary: Record) -> dict[str, Markup]:
    """Caption -> chart, for a detector. The dots are the thresholds in use."""
    classes = {name: each for name, each in summary["classes"].items() if each["flaws"] and "curve" in each}
    if not classes:
        return {}
    colours = {name: css_colour(number) for number, name in enumerate(summary["classes"], start=1)}

    def points(scores: Record, counts: Record) -> dict[str, np.ndarray]:
        found, false = (np.atleast_1d(counts[key]) for key in ("found", "false_calls"))
        calls = np.where(found + false > 0, found + false, np.nan)
        rates = (100 * found / scores["flaws"], 100 * found / calls, false / summary["images"])
        return dict(zip(("flaws found (%)", "precision (%)", "false calls per image"), rates, strict=True))

    curves = {name: points(scores, scores["curve"]) for name, scores in classes.items()}
    chosen = {name: points(scores, scores) for name, scores in classes.items()}

    def chart(x: str, y: str, *, log_x: bool) -> Markup:
        dots, lines = ({name: (each[x], each[y]) for name, each in series.items()} for series in (chosen, curves))
        return charts.scatter(dots, lines=lines, x_label=x, y_label=y, log_x=log_x, y_span=PERCENT, colours=colours)

    # A logarithmic axis has no place for a detector that makes no false call.
    log_x = all(scores["false_calls"] for scores in classes.values())
    return {
        "Precision against flaws found": chart("flaws found (%)", "precision (%)", log_x=False),
        "Flaws found against false calls": chart("false calls per image", "flaws found (%)", log_x=log_x),
    }
