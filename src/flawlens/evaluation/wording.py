"""A summary of scores as people read it, in the terminal and on pages."""

from collections.abc import Mapping
from itertools import zip_longest
from types import ModuleType
from typing import Any

from flawlens import tasks
from flawlens.evaluation.average_precision import MOST_CALLS
from flawlens.evaluation.resampling import FEWEST_FOR_INTERVALS
from flawlens.evaluation.segmentation import SIZE_STEPS

BOX_SIZES = {"small": "up to 32² px", "medium": "32² to 96² px", "large": "96² px and more"}
CELL_ROWS = {
    "Cell recall": ("cell_recall", ".3f"),
    "Cell precision": ("cell_precision", ".3f"),
    "Threshold": ("threshold", "g"),
}
FLAW_ROWS = {
    "Flaws found": ("found", "d"),
    "Flaws missed": ("missed", "d"),
    "Share found": ("found_share", ".0%"),
    "False calls per image": ("false_calls_per_image", ".2f"),
}


def task_wording(summary: Mapping[str, Any]) -> ModuleType | None:
    """A task of whole images words its own scores."""
    task = summary.get("task")
    return tasks.module("evaluation", task) if task in tasks.IMAGE_TASKS else None


def headline(summary: Mapping[str, Any]) -> dict[str, str]:
    """Score name -> its text, with the main score first."""
    if own := task_wording(summary):
        return own.headline(summary)
    if "cell_px" in summary:
        return {
            "Cell recall": stated(summary, "cell_recall", ".3f"),
            "cell precision": stated(summary, "cell_precision", ".3f"),
        }
    if "ap50" in summary:
        return {"AP50": stated(summary, "ap50", ".3f"), "COCO AP": stated(summary, "ap", ".3f")}
    return {"Mean IoU": stated(summary, "mean_iou", ".3f"), "pixel accuracy": stated(summary, "pixel_accuracy", ".4f")}


def score_table(summary: Mapping[str, Any]) -> dict[str, list[str]]:
    """What people are shown: score name -> its text for each class, with the interval in brackets."""
    if own := task_wording(summary):
        return own.score_table(summary)
    return _box_table(summary) if "ap50" in summary else _mask_table(summary)


def _box_table(summary: Mapping[str, Any]) -> dict[str, list[str]]:
    per_class = summary["classes"].values()
    rows = {"AP50": ("ap50", ".3f"), "COCO AP": ("ap", ".3f"), "Threshold": ("threshold", "g"), **FLAW_ROWS}
    rows["Precision"] = ("precision", ".0%")
    table = {label: [stated(scores, key, form) for scores in per_class] for label, (key, form) in rows.items()}
    for size, words in BOX_SIZES.items():
        bins = [scores["by_size"][size] for scores in per_class]
        if any(counts["flaws"] for counts in bins):
            table[f"Boxes of {words}: found"] = [_out_of(counts["found"], counts["flaws"]) for counts in bins]
            table[f"Boxes of {words}: AP50"] = [stated(counts, "ap50", ".3f") for counts in bins]
    return table


def _mask_table(summary: Mapping[str, Any]) -> dict[str, list[str]]:
    size = summary["size_unit"].replace("2", "²").replace("3", "³")
    width = summary["width_unit"]
    per_class = summary["classes"].values()
    rows = {
        "IoU": ("iou", ".3f"),
        "Dice": ("dice", ".3f"),
        f"F1 within {summary['tolerance_px']} px": ("f1", ".3f"),
        **FLAW_ROWS,
        f"Area error per found flaw, {size}": ("size_error", "g"),
        "Area error, relative": ("relative_size_error", ".1%"),
        f"Area bias per found flaw, {size}": ("size_bias", "+g"),
    }
    if "cell_px" in summary:
        rows = CELL_ROWS | rows
    has_bands = any(scores["bands"] for scores in per_class)
    if has_bands:
        rows |= {
            f"Band width error, {width}": ("band_width_error", "g"),
            f"Band width bias, {width}": ("band_width_bias", "+g"),
        }
    table = {label: [stated(scores, key, form) for scores in per_class] for label, (key, form) in rows.items()}
    if has_bands:
        table["Bands found"] = [_out_of(s["bands"] - s["bands_missed"], s["bands"]) for s in per_class]
    for step, (least, beyond) in enumerate(zip_longest(SIZE_STEPS, SIZE_STEPS[1:])):
        bins = [scores["found_by_size"][step] for scores in per_class]
        if any(counts["flaws"] for counts in bins):
            label = f"Found among flaws of {least} {f'to {beyond - 1} px' if beyond else 'px and more'}"
            table[label] = [_out_of(counts["found"], counts["flaws"]) for counts in bins]
    return table


def _out_of(found: int, total: int) -> str:
    return f"{found} of {total}" if total else "–"


def stated(scores: Mapping[str, Any], key: str, form: str) -> str:
    """One score of a summary, or of one of its classes, with its interval."""
    if scores[key] is None:
        return "–"
    low, high = scores.get("intervals", {}).get(key, (None, None))

    def text(value: float) -> str:
        # Rounding first gives three figures without turning 1234 into 1.23e+03.
        return format(float(f"{value:.3g}") if form.endswith("g") else value, form)

    return text(scores[key]) + ("" if low is None else f" ({text(low)} to {text(high)})")


def caveats(summary: Mapping[str, Any]) -> list[str]:
    """What a reader must know to weigh the scores."""
    units = f"{summary['groups']} {'group' if summary['groups'] < summary['images'] else 'image'}"
    units += "s" * (summary["groups"] > 1)
    if summary["groups"] < FEWEST_FOR_INTERVALS:
        notes = [f"No intervals: {units} cannot show how much the scores vary ({FEWEST_FOR_INTERVALS} are needed)."]
    else:
        rough = "; with so few they are rough and tend to be too narrow" if summary["groups"] < 20 else ""
        notes = [f"In brackets: 95% intervals from resampling the {units}{rough}."]
        notes.append("A score that did not vary between them has no interval, which does not make it certain.")
    if task_wording(summary):
        return notes
    if crowded := summary.get("crowded_images"):
        notes.append(f"AP counts all calls in the {crowded} images with over {MOST_CALLS} flaws, unlike COCO's.")
    mean = "mean AP" if "ap50" in summary else "mean IoU"
    return notes + [
        f"The labels hold no {name}: only its false calls are counted, and it is left out of the {mean}."
        for name, scores in summary["classes"].items()
        if not scores["flaws"]
    ]


def describe(summary: Mapping[str, Any]) -> str:
    """A summary as text for the terminal."""
    rows = [["", *summary["classes"]], *([label, *cells] for label, cells in score_table(summary).items())]
    table = aligned(rows)
    if isinstance(confusion := summary.get("confusion"), Mapping):
        called = next(iter(confusion.values()))
        counts = ([truth, *map(str, row.values())] for truth, row in confusion.items())
        table += ["", *aligned([["Labelled \\ called", *called], *counts]), ""]
    main = ", ".join(f"{name} {value}" for name, value in headline(summary).items())
    return "\n".join([main, *table, *caveats(summary)])


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
