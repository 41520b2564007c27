"""The parts of an inspection report that rest on rules or on labels. judgements.html shows them."""

from collections import Counter
from collections.abc import Sequence

from flawlens.evaluation.qualification import reservations, statements
from flawlens.evaluation.wording import caveats, headline, score_table
from flawlens.report.cells import cell_figures
from flawlens.report.gallery import Gallery
from flawlens.report.parts import part_rows
from flawlens.report.qualification import pod_figures, threshold_figures
from flawlens.report.records import ImageResult, Record
from flawlens.tasks import IMAGE_TASKS

MOST_GROUPS = 15


def page_context(
    about: Record, validation: Record, images: Sequence[ImageResult], scores: Record, gallery: Gallery
) -> Record:
    return {
        "rules": about.get("rules") and _rules(about["rules"], images),
        "of_images": about["task"] in IMAGE_TASKS,
        "cells": cell_figures(scores, images) if "cell_px" in scores else None,
        "validated": headline(validation["summary"]) if validation.get("summary") else {},
        "validated_on": "on simulated images" if "SIMULATED" in validation.get("basis", "") else "in validation",
        "scores": scores and scores | _evaluation(scores) | {"gallery": gallery.kept},
    }


def _evaluation(scores: Record) -> Record:
    groups = scores.get("by_group", {}).items()
    return {
        "headline": headline(scores),
        "table": score_table(scores),
        "caveats": caveats(scores),
        "statements": statements(scores),
        "reservations": reservations(scores),
        "pod_figures": scores["pod"] and pod_figures(scores["pod"]),
        "threshold_figures": scores["pod"] and threshold_figures(scores),
        "worst_groups": sorted(groups, key=lambda group: -group[1]["missed"] - group[1]["false_calls"])[:MOST_GROUPS],
    }


def _rules(rules: Record, images: Sequence[ImageResult]) -> Record:
    decided = Counter((name, image.verdict) for image in images for name in (image.rule or "").split("; "))
    rows = [
        {"name": rule["name"], "scope": _scope(rule), "limits": _limits(rule)}
        | {verdict: decided[rule["name"], verdict] for verdict in ("reject", "review")}
        for rule in rules["content"]["rule"]
    ]
    return rules | {"rows": rows, "parts": Counter(part["verdict"] for part in part_rows(images, rules))}


def _scope(rule: Record) -> str:
    words = [" or ".join(rule.get("classes", ["every flaw"]))]
    words += [f"of {rule['ignore_below']} or longer"] if "ignore_below" in rule else []
    for key, link in (("zone", "in"), ("outside", "outside"), ("images", "on images named")):
        words += [f"{link} {', '.join(rule[key])}"] if key in rule else []
    return " ".join(words)


def _limits(rule: Record) -> str:
    signs = {"max_": "≤", "min_": "≥"}
    limits = (f"{key[4:].replace('_', ' ')} {signs[key[:4]]} {at}" for key, at in rule.items() if key[:4] in signs)
    return ", ".join(limits).replace("count ≤ 0", "none allowed")
