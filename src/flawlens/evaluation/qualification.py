"""What an evaluation shows of a model's fitness, in sentences for the terminal and the report."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from flawlens.evaluation.wording import stated, task_wording

Scores = Mapping[str, Any]


def statements(summary: Scores) -> dict[str, str]:
    """Subject -> what was shown."""
    own = task_wording(summary)
    said = own.statements(summary) if own else _of_flaws(summary)
    for level, agreement in (summary.get("verdicts") or {}).items():
        if agreement:
            said[f"Verdicts on {level}"] = " ".join(_verdicts(agreement, independent=_are_independent(summary, level)))
    return said


def _of_flaws(summary: Scores) -> dict[str, str]:
    said = {}
    for name, curve in summary["pod"]["classes"].items():
        if curve["flaws"]:
            said[f"Detection of {name}"] = " ".join(_detection(curve, summary["pod"]))
        if undersized := summary["classes"][name].get("undersized"):
            said[f"Sizing of {name}"] = (
                f"{undersized} of the {curve['found']} found got a box of less than half their labelled length. "
                "They count as found, but a limit on size may let them through."
            )
    false_calls = sum(scores["false_calls"] for scores in summary["classes"].values())
    rate = f"{false_calls / summary['images']:.2f}"
    if "false_calls_per_image" in summary:
        rate = stated(summary, "false_calls_per_image", ".2f")
    said["False calls"] = f"{false_calls} in all, {rate} per image."
    if summary["groups"] < summary["images"]:
        said["False calls"] += f" That is {false_calls / summary['groups']:.2f} per part."
    return said


def reservations(summary: Scores) -> list[str]:
    """What limits the weight of the statements."""
    if not summary["pod"]:
        return ["The labels are taken as the truth: flawlens check ranks those that look wrong."]
    notes = [summary["pod"]["independence"]]
    if not summary["sound_images"]:
        notes.append("No image was free of flaws, so false calls on sound parts are untested.")
    if summary["pod"]["unit"] == "px":
        notes.append("Sizes are in pixels, since not every image has a pixel size. Give --spacing for millimetres.")
    return [
        *notes,
        "The labels are taken as the truth: a flaw that they lack counts as a false call, and is never missed.",
    ]


def sized(size: float | None, unit: str) -> str:
    return "–" if size is None else f"{float(f'{size:.3g}'):g} {unit}"


def _detection(curve: Scores, pod: Scores) -> Iterator[str]:
    unit = pod["unit"]
    smallest, largest = (sized(size, unit) for size in curve["size_range"])
    span = f"{smallest.split()[0]} to {largest}" if smallest != largest else largest
    yield f"{curve['found']} of {curve['flaws']} flaws of {span} were found."
    if sizes := [
        f"{key.replace('_', '/')} {sized(curve[key], unit)}" for key in ("a50", "a90", "a90_95") if curve[key]
    ]:
        yield ", ".join(sizes) + " (profile likelihood)" * bool(curve["a90_95"]) + "."
    if curve["declined"]:
        yield f"No a90/95: {curve['declined']}."
    elif curve["a90_95_over_parts"]:
        yield f"Counting only parts as independent, a90/95 is {sized(curve['a90_95_over_parts'], unit)}."
    elif curve["repeated_views"]:
        yield "Counting only parts as independent, a90/95 is NOT SHOWN: they are too few, or differ too much."
    if curve["declined"] and curve["found"] and not curve["repeated_views"]:
        share = math.floor(1000 * curve["found_share_at_least"]) / 10
        yield f"With 95% confidence, at least {share:g}% of such flaws are found."


def _are_independent(summary: Scores, level: str) -> bool:
    return level == "parts" or summary["groups"] == summary["images"]


def _verdicts(agreement: Scores, *, independent: bool) -> Iterator[str]:
    for key, words, truth in (("escapes", "Escapes", "reject"), ("false_rejects", "False rejects", "accept")):
        wrong = agreement[key]
        if not wrong["among"]:
            yield f"{words} are untested: the labels {truth} none."
            continue
        bound = f" (at most {math.ceil(1000 * wrong['share_at_most']) / 10:g}% with 95% confidence)" * independent
        yield f"{words}: {wrong['count']} of the {wrong['among']} that the labels {truth}{bound}."
    yield f"To review: {agreement['reviews']} of {agreement['count']}."
    if agreement["unsettled"]:
        yield f"Without a verdict by the labels: {agreement['unsettled']}."
