"""Knots by cell beside the paper's figures, and the speed of a facade. Run it on a quiet machine.

    python benchmarks/wood.py --data FOLDER [PART ...]

FOLDER holds the sets named in docs/benchmarks.md. Each threshold is the one that training chose on its validation.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import flawlens
from PIL import Image

from flawlens.api.board_stock import cut_boards, read_stock
from flawlens.cladding.layout import Layout
from flawlens.cladding.pattern import pattern_of
from flawlens.cladding.places import lay_out
from flawlens.cladding.wall import Wall
from flawlens.datasets import open_dataset
from flawlens.evaluation.wording import headline
from flawlens.settings import read_toml

KNOTS = "Live_Knot=knot, Dead_Knot=knot, knot_with_crack=knot, Knot_missing=knot, other=background"
MINUTES = {"patch-linear": 0.5, "patch-mlp": 0.75, "patch-cnn": 3}
PAPER_RECALL = {"patch-linear": 0.415, "patch-mlp": 0.659}
RECALL, PRECISION, SOLVING_SECONDS = 0.9, 0.8, 10
STRIP = 288
WALL = """
width = "{width} m"
height = "5.6 m"
boards = {{length = "1.2 m", width = "140 mm"}}
pattern.gradient = 30
opening = [{{x = "0.2 m", y = "1 m", width = "0.8 m", height = "1.5 m"}}]
"""
COURSES = 40


def knots(method, options):
    data, model = options.data / "wood", options.output / method
    if not model.exists():
        length = ["--steps", options.steps] if options.steps else ["--minutes", MINUTES[method]]
        flawlens("train", data / "train", "-o", model, "--method", method, "--labels", KNOTS, *length)
    results = options.output / f"{method}-{time.strftime('%Y%m%d-%H%M%S')}"
    flawlens("evaluate", model, data / options.split, "-o", results)
    scores = json.loads((results / "scores.json").read_text("utf-8"))
    own = scores["classes"]["knot"]
    if method in PAPER_RECALL:
        beside = f"the paper's recall {PAPER_RECALL[method]}, on the one board that it trained on"
    else:
        met = scores["cell_recall"] >= RECALL and (scores["cell_precision"] or 0) >= PRECISION
        beside = f"target {RECALL} at {PRECISION} {'met' if met else 'MISSED'}"
    found, missed, false = (np.array(own["cell_curve"][key]) for key in ("cells_found", "cells_missed", "false_cells"))
    hindsight = (found / (found + missed))[found >= PRECISION * (found + false)].max(initial=0)
    print(
        f"{method}: {', '.join(f'{name.lower()} {text}' for name, text in headline(scores).items())} at threshold "
        f"{own['threshold']}, {own['found']} of {own['flaws']} knots; {beside} "
        f"(with a threshold chosen in hindsight, recall {hindsight:.3f} at precision {PRECISION})"
    )


def write_boards(data, folder, count):
    """Strips of the training photos at half size, with their labelled knots as a detector's results."""
    samples, rng, images = open_dataset(data, labels=KNOTS).samples, np.random.default_rng(0), []
    photos = [np.asarray(Image.open(sample.path).reduce(2)) for sample in samples]
    whole = [index for index, photo in enumerate(photos) if photo[:, photo.shape[1] // 2].mean(1).min() > 30]
    for number, index in enumerate(rng.choice(whole, count)):
        top, path = int(rng.integers(len(photos[index]) - STRIP // 2)), folder / f"{number}.jpg"
        Image.fromarray(strip := photos[index][top : top + STRIP // 2]).save(path)
        boxes = [
            (np.array([box.start, box.stop]) / 2 - (top, 0)).clip(0, strip.shape[:2]) for box in samples[index].boxes
        ]
        keys = ("y_min", "x_min", "y_max", "x_max")
        findings = [{"class": "knot"} | dict(zip(keys, map(int, box.ravel()), strict=True)) for box in boxes]
        about = {"image": path.name, "source": str(path), "verdict": "measured", "shape": strip.shape[:2]}
        images.append(about | {"findings": findings})
    head = {"format_version": 1, "task": "detect", "classes": ["background", "knot"]}
    (folder / "results.json").write_text(json.dumps(head | {"images": images}), "utf-8")


def facade(options):
    with tempfile.TemporaryDirectory() as scratch:
        boards, file = Path(scratch), Path(scratch) / "wall.toml"
        write_boards(options.data / "wood/train", boards, options.boards)
        file.write_text(WALL.format(width=round(options.boards // COURSES * 1.2, 1)), "utf-8")
        run = flawlens("facade", boards, "--wall", file, "-o", options.output / time.strftime("facade-%Y%m%d-%H%M%S"))
        wall = Wall(**read_toml(file))
        stock = cut_boards(read_stock(boards, (), with_review=False), wall, None, 0.01)
    started = time.perf_counter()
    layout = Layout.solve(wall, pattern_of(wall, boards), lay_out(wall, "wall"), stock)
    seconds = time.perf_counter() - started
    print(
        f"facade of {len(layout.places)} boards: solved in {seconds:.2f} s, target {SOLVING_SECONDS} s "
        f"{'met' if seconds < SOLVING_SECONDS else 'MISSED'}; correlation with the pattern {layout.correlation:.2f}; "
        f"the whole command, from photos to drawings, {run.seconds:.1f} s in {run.gigabytes:.1f} GB"
    )


def main():
    parts = [*MINUTES, "facade"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts, metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs" / "wood")
    parser.add_argument("--split", default="test", help="the folder that is scored")
    parser.add_argument("--steps", type=int, help="instead of each method's minutes")
    parser.add_argument("--boards", type=int, default=2000)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        facade(options) if part == "facade" else knots(part, options)
    print(f"Models and reports: {options.output}")


if __name__ == "__main__":
    main()
