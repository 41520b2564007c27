"""Inspect labelled images and compare the results with their labels."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flawlens import formats, tasks
from flawlens.api.batch import Batch
from flawlens.api.inputs import Job
from flawlens.api.judging import GivenRules, Judge
from flawlens.api.seen_parts import parts_trained_on
from flawlens.console import say
from flawlens.datasets import Dataset, Sample, open_dataset
from flawlens.datasets.from_studio import without_guesses
from flawlens.datasets.problems import counted, some
from flawlens.errors import ImageError, UsageError
from flawlens.evaluation.agreement import summarise_verdicts
from flawlens.evaluation.boxes import summarise_boxes
from flawlens.evaluation.cells import compare_cells, summarise_cells
from flawlens.evaluation.comparison import Comparison, compare_boxes, compare_masks
from flawlens.evaluation.pod import summarise_pod
from flawlens.evaluation.segmentation import TOLERANCE, summarise
from flawlens.findings import Inspection
from flawlens.inference.model import Model, load
from flawlens.report.records import ImageResult, Record, Results
from flawlens.scan import Scan

WIDEST_TOLERANCE = 100


def evaluate(
    model: str | Path | Model,
    data: str | Path | Dataset | Sequence[tuple[np.ndarray, np.ndarray]],
    output: str | Path | None = None,
    *,
    listing: str | Path | None = None,
    labels: str | None = None,
    tolerance: int = TOLERANCE,
    spacing: str | float | Sequence[float] | None = None,
    threshold: float | None = None,
    rules: GivenRules | None = None,
    magnification: float | None = None,
    report: bool = True,
) -> Results:
    """Score a model on a labelled folder, or on (image, mask) arrays. The scores are in `Results.summary`.

    `output` gets what `inspect` writes, and scores.json. `listing` names a text file of the images to use.
    `tolerance` is how far, in pixels, an outline may be off for F1 and for a flaw to count as found in a mask.
    With `rules`, as for `inspect`, the verdicts are set against those that the labels would give.
    """
    if not 0 <= tolerance <= WIDEST_TOLERANCE:
        raise UsageError(f"The tolerance is a distance of 0 to {WIDEST_TOLERANCE} pixels, not {tolerance}.")
    model = load(model)
    judge = None if rules is None else Judge(rules, model, threshold, on_trial=True)
    thresholds, detects = model.thresholds(threshold), model.card.task == "detect"
    read = partial(formats.read, spacing=spacing, magnification=magnification)
    source = str(data) if isinstance(data, str | Path) else "the data"
    cell = model.card.plan.get("cell")
    opener = partial(open_dataset, data, listing=listing, read=read)
    dataset = data if isinstance(data, Dataset) else labelled_for(model, opener, labels, source)
    for note in dataset.notes:
        say(note)

    def compare(sample: Sample, scan: Scan, inspection: Inspection) -> Comparison:
        if model.card.task in tasks.IMAGE_TASKS:
            return tasks.module("evaluation", model.card.task).compare(sample, scan, inspection, model.card)
        if not detects:
            against = partial(compare_cells, cell=cell) if cell else compare_masks
            return against(scan, inspection, *sample.read_mask(), class_count=len(model.classes), tolerance=tolerance)
        valid = sample.read_mask()[1] if dataset.kind == "masks" else None
        return compare_boxes(scan, inspection, sample.read_boxes(), valid, thresholds)

    jobs = [
        Job(s.name, s.name, s.read, s.path, s.group if s.group != s.name else None, partial(compare, s))
        for s in dataset.samples
    ]
    settings = {"data": source, "list": listing, "labels": labels, "spacing": spacing, "magnification": magnification}
    tested = {job.part for job in jobs if job.part}
    in_folder = isinstance(data, str | Path) and Path(data).is_dir()
    seen_parts = parts_trained_on(Path(source), model.card.data_hashes, tested) if tested and in_folder else set()
    assess = partial(_assess, model, thresholds, source, dataset.notes, seen_parts)
    return Batch(model, jobs, settings, threshold, report=report, judge=judge, assess=assess).run(output)


def labelled_for(model: Model, opener: Callable[..., Dataset], labels: str | None, source: str) -> Dataset:
    """The data with its classes numbered as the model's are."""
    opener = partial(opener, labels=f"{labels or ''}, fill-boxes" if "cell" in model.card.plan else labels)
    task, legend = model.card.task, model.card.legend or None
    if task in tasks.IMAGE_TASKS:
        return tasks.module("datasets", task).for_scoring(opener, model.classes, legend)
    dataset = without_guesses(opener(legend=legend))
    if dataset.kind != "masks" and not (task == "detect" and dataset.kind == "boxes"):
        wanted = "boxes, masks or polygons" if task == "detect" else "masks or polygons"
        raise UsageError(f"{source} has no {wanted} to score this model against. Give a folder that has.")
    if len(dataset.classes) > len(model.classes):
        raise UsageError(
            f"{source} labels the classes {', '.join(dataset.classes)}, but the model knows only "
            f"{', '.join(model.classes)}. Say with --labels which label is which class."
        )
    return dataset


def _assess(
    model: Model,
    thresholds: Sequence[float],
    source: str,
    label_notes: list[str],
    seen_parts: set[str],
    images: list[ImageResult],
    parts: list[Record],
) -> dict[str, Any]:
    scored = [(image, image.comparison) for image in images if image.comparison]
    if not scored:
        raise ImageError(f"No image of {source} could be scored. The first: {images[0].error}")
    groups = [image.part or image.name for image, _ in scored]
    scores: list[Any] = [score for _, score in scored]
    of_images = model.card.task in tasks.IMAGE_TASKS
    if of_images:
        summary = tasks.module("evaluation", model.card.task).summarise(scores, model.card, groups)
    elif model.card.task == "detect":
        summary = summarise_boxes(scores, model.classes, thresholds, groups=groups)
    elif cell := model.card.plan.get("cell"):
        summary = summarise_cells(scores, model.classes, thresholds, cell=cell, groups=groups)
    else:
        summary = summarise(scores, model.classes, groups=groups)
    trained_on = set(model.card.data_hashes.values())
    seen = [image.name for image, _ in scored if image.pixel_hash in trained_on]
    seen_parts = seen_parts | {image.part for image, _ in scored if image.part and image.pixel_hash in trained_on}
    other_views = [image.name for image, _ in scored if image.part in seen_parts and image.pixel_hash not in trained_on]
    unscored = {image.name: image.error for image in images if not image.comparison}

    basis = f"{counted(len(scored), 'labelled image')} of {source}"
    if summary["groups"] < len(scored):
        basis += f" in {counted(summary['groups'], 'group')}"
    basis += "." if summary["sound_images"] is None else f", {summary['sound_images'] or 'none'} of them sound."
    warnings = []
    if seen:
        warnings.append(
            f"SEEN IN TRAINING: {len(seen)} of the {counted(len(scored), 'image')} ({some(seen)}). These scores "
            "flatter the model and say little about new parts. Evaluate on images that training never saw."
        )
    if other_views:
        warnings.append(
            f"PARTS SEEN IN TRAINING: {counted(len(other_views), 'image')} ({some(other_views)}) of parts that "
            "training saw in other views. A model does far better on those than on new parts. Split the data by part."
        )
    if trained_on and not warnings:
        basis += (
            " No image is pixel for pixel one that training saw. Other views of its parts are recognised only where "
            "this folder's groups.csv names both."
        )
    if unscored:
        warnings.append(f"NOT SCORED: {counted(len(unscored), 'image')} could not be inspected ({some(unscored)}).")
    return summary | {
        "pod": None if of_images else summarise_pod(scores, model.classes, thresholds, groups),
        "verdicts": _verdicts(images, parts) if any(image.is_judged for image in images) else None,
        "basis": basis,
        "warnings": warnings,
        "label_notes": label_notes,
        "seen_in_training": seen,
        "other_views_of_training_parts": other_views,
        "unscored": unscored,
    }


def _verdicts(images: list[ImageResult], parts: list[Record]) -> Record:
    of_parts = [(part["part"], part["verdict"], part.get("verdict_by_labels")) for part in parts]
    return {
        "parts": summarise_verdicts(of_parts) if parts else None,
        "images": summarise_verdicts(
            (each.name, each.verdict, each.totals.get("verdict_by_labels")) for each in images
        ),
    }
