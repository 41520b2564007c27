"""Balanced accuracy of classifiers beside a fine-tuned ResNet-18, and how well `check` finds flipped labels.

    python benchmarks/classification.py --data FOLDER [--peer SCRIPT] [PART ...]

FOLDER holds the sets named in docs/benchmarks.md. SCRIPT is called as `SCRIPT SET MINUTES` and prints "balanced
accuracy" and its score; without it, the peer's recorded score is shown. Models in the output folder are used again.
"""

import argparse
import csv
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import flawlens, python
from PIL import Image

from flawlens.datasets import open_dataset

RECORDED_PEER = 0.484
FLIPPED_SHARE, RANKING_TARGET = 0.05, 0.8


def trained_and_scored(name, data, minutes, options, *more):
    """The balanced accuracy on data/test, and what else there is to say."""
    model, timing = options.output / name, options.output / f"{name}.txt"
    if not model.exists():
        run = flawlens("train", data / "train", "--task", "classify", "--minutes", minutes, "-o", model, *more)
        timing.write_text(f"trained in {run.seconds:.0f} s and {run.gigabytes:.1f} GB", "utf-8")
    with tempfile.TemporaryDirectory() as results:
        run = flawlens("evaluate", model, data / "test", "-o", results, "--no-report")
        scores = json.loads((Path(results) / "scores.json").read_text("utf-8"))
    card = json.loads((model / "model.json").read_text("utf-8"))
    recalls = ", ".join(f"{name} {each['recall']:.2f}" for name, each in scores["classes"].items() if each["images"])
    return scores["balanced_accuracy"], (
        f"recall {recalls}; mean score {scores['mean_score']:.2f}; {scores['reviews']} of {scores['images']} to "
        f"review; validation said {card['validation']['summary']['balanced_accuracy']:.3f}; zoom "
        f"{card['calibration']['zoom']:g}; {timing.read_text('utf-8')}; {run.seconds / scores['images']:.2f} s an image"
    )


def peer(data, minutes, options):
    return float(re.search(r"balanced accuracy ([\d.]+)", python(options.peer, data, minutes).output)[1])


def met(score, target):
    return f"target {target:.3g} {'met' if score >= target else 'MISSED'}"


def tiles(options):
    """The masks beside the photos are not used."""
    data, full = options.data / "magnetic-tile", 3 * options.time_scale
    theirs = peer(data, full, options) if options.peer else RECORDED_PEER
    source = "now" if options.peer else "as recorded"
    for minutes, target in ((full, 0.74), (full / 2, theirs)):
        score, details = trained_and_scored(f"tiles-{minutes:g}", data, minutes, options, "--good", "MT_Free")
        print(
            f"magnetic-tile, {minutes:g} min: balanced accuracy {score:.3f}, peer in {full:g} min {theirs:.3f} "
            f"({source}), {met(score, target)} ({details})"
        )


def write_by_class(source, target, flipped_share=0):
    """Grey copies in a folder per class, as the peer reads them. Gives the names of those put in a wrong one."""
    dataset, rng = open_dataset(source, by_image=True), np.random.default_rng(0)
    count = len(dataset.samples)
    wrong, flipped = rng.permutation(count)[: round(flipped_share * count)], set()
    for index, sample in enumerate(dataset.samples):
        label = dataset.classes[sample.image_class]
        if index in wrong:
            label = rng.choice([name for name in dataset.classes[1:] if name != label])
            flipped.add(f"{label}/{index}.png")
        (target / label).mkdir(parents=True, exist_ok=True)
        Image.open(sample.path).convert("L").save(target / label / f"{index}.png", compress_level=1)
    return flipped


def steel(options):
    data, minutes = options.output / "steel-by-class", options.time_scale
    for side in ("train", "test"):
        write_by_class(options.data / "steel-strip" / side, data / side)
    score, details = trained_and_scored("steel", data, minutes, options)
    theirs = f", peer {peer(data, minutes, options):.3f}" if options.peer else ""
    print(f"steel-strip by its largest class, {minutes:g} min: balanced accuracy {score:.3f}{theirs} ({details})")


def flipped_labels(options):
    for name in ("magnetic-tile", "steel-strip"):
        with tempfile.TemporaryDirectory() as scratch:
            data, checked = Path(scratch) / "data", Path(scratch) / "checked"
            flipped = write_by_class(options.data / name / "train", data, FLIPPED_SHARE)
            run = flawlens("check", data, "-o", checked)
            with (checked / "label-ranking.csv").open(encoding="utf-8-sig") as file:
                ranking = [row["image"] for row in csv.DictReader(file)]
        found = len(flipped & set(ranking[: len(ranking) // 10]))
        print(
            f"{name}, {FLIPPED_SHARE:.0%} of {len(ranking)} labels flipped: {found} of {len(flipped)} are in the top "
            f"tenth, {met(found / len(flipped), RANKING_TARGET)} ({run.seconds:.0f} s)"
        )


PARTS = {"magnetic-tile": tiles, "steel-strip": steel, "flipped-labels": flipped_labels}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--time-scale", type=float, default=1, help="multiplies every training time")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs" / "classification")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        PARTS[part](options)
    print(f"Models: {options.output}")


if __name__ == "__main__":
    main()
