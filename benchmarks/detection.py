"""Accuracy and speed of detection beside torchvision's RetinaNet. Run it on a quiet machine.

    python benchmarks/detection.py --data FOLDER [--peer SCRIPT] [PART ...]

FOLDER holds the sets named in docs/benchmarks.md. SCRIPT is called as `SCRIPT by-image|by-part MINUTES` and prints
"AP50" and its score; without it, the peer's recorded scores are shown. Everything goes through the command line.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
from commands import flawlens, python
from PIL import Image

RECORDED_PEER = {"by-image": 0.739, "by-part": 0.064}
TARGETS = {("by-image", 15): 0.90, ("by-part", 15): 0.30, ("by-image", 60): 0.95, ("by-part", 60): 0.50}
HELD_OUT_SERIES = ("C0032", "C0045", "C0054", "C0057", "C0062", "C0065")
INGREDIENT_STEPS = 600
INGREDIENTS = {
    "defaults": "",
    "with local contrast": "local_contrast = true",
    "without transplanted flaws": "transplant = 0",
    "without balancing by series": "balance = false",
    "with simulated flaws": 'simulate = "radiograph"',
}
BATCHES = {1024: 60, 3000: 8}

PEER_FORWARD = """
import sys, timeit, torch, torchvision
torch.set_grad_enabled(False)
side = int(sys.argv[1])
network = torchvision.models.detection.retinanet_resnet50_fpn(
    weights=None, weights_backbone=None, num_classes=1, min_size=side, max_size=side
).eval()
image = [torch.rand(3, side, side)]
print(min(timeit.repeat(lambda: network(image), number=1, repeat=3 if side < 2000 else 1)))
"""


def train_and_score(folder, training, test):
    """`training` and `test` are the arguments that name the data, and for training its length."""
    run = flawlens("train", *training, "-o", folder / "model")
    flawlens("evaluate", folder / "model", *test, "-o", folder / "results")
    scores = json.loads((folder / "results" / "scores.json").read_text("utf-8"))
    steps = sum(json.loads((folder / "model" / "model.json").read_text("utf-8"))["validation"]["steps"])
    return scores, f"COCO AP {scores['ap']:.3f}; {steps} steps in {run.seconds:.0f} s and {run.gigabytes:.1f} GB"


def castings(split, minutes, options):
    data = options.data / "castings"
    training, test = ([data, "--list", data / f"{split}-{side}.txt"] for side in ("train", "test"))
    scores, details = train_and_score(options.output / f"{split}-{minutes}", [*training, "--minutes", minutes], test)
    peer = f"{RECORDED_PEER[split]:.3f} as recorded"
    if options.peer and minutes == 15:
        peer = re.search(r"AP50 ([\d.]+)", python(options.peer, split, 15).output)[1]
    target = TARGETS[split, minutes]
    print(
        f"castings {split}, {minutes} min: AP50 {scores['ap50']:.3f}, peer in 15 min {peer}, "
        f"target {target} {'met' if scores['ap50'] >= target else 'MISSED'} ({details})"
    )


def other_set(name, minutes, options):
    data = options.data / name
    scores, details = train_and_score(options.output / name, [data / "train", "--minutes", minutes], [data / "test"])
    classes = ", ".join(f"{name} {each['ap50']:.2f}" for name, each in scores["classes"].items() if each["flaws"])
    print(f"{name}, {minutes} min: mAP50 {scores['ap50']:.3f} ({classes}; {details})")


def ingredients(options):
    """On series held out of the training list, so that no test image helps to choose a default."""
    data, folder = options.data / "castings", options.output / "ingredients"
    folder.mkdir(parents=True)
    names = (data / "by-part-train.txt").read_text("utf-8").split()
    for file, held_out in (("train.txt", False), ("test.txt", True)):
        side = [name for name in names if (Path(name).parent.name in HELD_OUT_SERIES) == held_out]
        (folder / file).write_text("\n".join(side), "utf-8")
    for name, setting in INGREDIENTS.items():
        (folder / f"{name}.toml").write_text(f"final_share = 0.8\n{setting}", "utf-8")
        length = ["--steps", INGREDIENT_STEPS, "--config", folder / f"{name}.toml"]
        scores, _ = train_and_score(
            folder / name,
            [data, "--list", folder / "train.txt", *length],
            [data, "--list", folder / "test.txt", "--no-report"],
        )
        print(f"held-out series, {INGREDIENT_STEPS} steps, {name}: AP50 {scores['ap50']:.3f}")


def write_dicom(path, pixels):
    image = pydicom.Dataset()
    image.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    image.set_pixel_data(pixels.astype(np.uint16) * 16, "MONOCHROME2", 12)
    image.PixelSpacing = [0.2, 0.2]
    image.save_as(path, enforce_file_format=True)


def speed(options):
    """Radiographs that the model never saw, mirrored out to size and stored with 12 bits."""
    data, folder = options.data / "castings", options.output / "speed"
    folder.mkdir(parents=True)
    model, rules = options.output / "by-part-15" / "model", folder / "rules.toml"
    if not model.exists():
        model = folder / "model"
        flawlens("train", data, "--list", data / "by-part-train.txt", "-o", model, "--steps", 300)
    rules.write_text('[[rule]]\nname = "No large flaw"\nmax_length = "5mm"\n', "utf-8")
    names = (data / "by-part-test.txt").read_text("utf-8").split()

    def inspect(images):
        with tempfile.TemporaryDirectory() as results:
            return flawlens("inspect", model, images, "-o", results, "--rules", rules, "--no-report")

    for side, count in BATCHES.items():
        (images := folder / str(side)).mkdir()
        for number, name in enumerate(names[:: len(names) // count][:count]):
            pixels = np.array(Image.open(data / name).convert("L"))
            padding = [(0, side - length) for length in pixels.shape]
            write_dicom(images / f"{number}.dcm", np.pad(pixels, padding, "symmetric"))
        peer = float(python("-c", PEER_FORWARD, side).output)
        cold, batch = statistics.median(inspect(images / "0.dcm").seconds for _ in range(3)), inspect(images)
        each = batch.seconds / count
        print(
            f"{side}x{side} DICOM to verdict: {each:.3f} s each of {count} with start-up, in {batch.gigabytes:.1f} GB; "
            f"RetinaNet-50's forward pass {peer:.2f} s ({peer / each:.1f}x); one from a cold start {cold:.2f} s"
        )


PARTS = {
    "by-part": lambda options: castings("by-part", 15, options),
    "by-image": lambda options: castings("by-image", 15, options),
    "speed": speed,
    "steel-strip": lambda options: other_set("steel-strip", 10, options),
    "wood": lambda options: other_set("wood", 3, options),
    "ingredients": ingredients,
    "by-part-60": lambda options: castings("by-part", 60, options),
    "by-image-60": lambda options: castings("by-image", 60, options),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs" / time.strftime("%Y%m%d-%H%M%S"))
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        PARTS[part](options)
    print(f"Models and reports: {options.output}")


if __name__ == "__main__":
    main()
