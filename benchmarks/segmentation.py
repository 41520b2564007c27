"""Accuracy and speed of 2D segmentation beside a pretrained smp U-Net. Run it on a quiet machine.

    python benchmarks/segmentation.py --data FOLDER --peer SCRIPT [PART ...]

FOLDER holds the sets named in docs/benchmarks.md, each with train/ and test/. SCRIPT is called as
`SCRIPT unet SET MINUTES` and ends its output with the peer's mean IoU. Everything goes through the command line.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from commands import flawlens, python

PEER_MINUTES = 6
TARGETS = {"coating-sem": 0.72, "road-cracks": 0.57, "fibsem-cathode": 0.95}
# The peer cannot read the labels of these.
WITHOUT_PEER = ("superalloy-sem", "magnetic-tile")
GLASS_METHODS = {
    "pyramid (default)": ([], None),
    "unet": (["--method", "unet", "--preset", "glass-paper"], 0.9925),
    "uxception, not pretrained": (["--method", "uxception", "--preset", "glass-paper", "--from-scratch"], 0.994),
}
GLASS_MINUTES = 3
STRIPS = 60

PEER_FORWARD = """
import timeit, torch, segmentation_models_pytorch as smp
torch.set_grad_enabled(False)
network = smp.Unet("tu-resnet18", encoder_weights=None, classes=2).eval().to(memory_format=torch.channels_last)
image = torch.randn(1, 3, 512, 4000).to(memory_format=torch.channels_last)
print(min(timeit.repeat(lambda: network(image), number=1, repeat=5)))
"""


def train_and_score(data, folder, minutes, *options):
    training = flawlens("train", data / "train", "-o", folder / "model", "--minutes", minutes, *options)
    flawlens("evaluate", folder / "model", data / "test", "-o", folder / "results")
    scores = json.loads((folder / "results" / "scores.json").read_text("utf-8"))
    per_class = " ".join(f"{each['iou']:.3f}" for each in scores["classes"].values())
    return scores, f"per class {per_class}; trained in {training.seconds:.0f} s and {training.gigabytes:.1f} GB"


def real_set(name, options):
    data = options.data / name
    if name in TARGETS:
        peer = float(python(options.peer, "unet", data, PEER_MINUTES).output.split()[-1])
        print(f"{name}, peer, {PEER_MINUTES} min: mean IoU {peer:.3f}")
    for minutes, target in {3: peer, 6: TARGETS[name]}.items() if name in TARGETS else [(3, None)]:
        scores, details = train_and_score(data, options.output / f"{name}-{minutes}", minutes)
        verdict = f", target {target:.3f} {'met' if scores['mean_iou'] >= target else 'MISSED'}" if target else ""
        print(f"{name}, flawlens, {minutes} min: mean IoU {scores['mean_iou']:.3f}{verdict} ({details})")


def simulated_glass(output):
    data = output / "glass"
    if not data.exists():
        flawlens("simulate", "glass-edge", "-o", data / "train", "--count", 4, "--seed", 100)
        flawlens("simulate", "glass-edge", "-o", data / "test", "--count", 10, "--seed", 101)
    return data


def glass(output):
    for number, (name, (options, published)) in enumerate(GLASS_METHODS.items()):
        scores, details = train_and_score(simulated_glass(output), output / f"glass-{number}", GLASS_MINUTES, *options)
        print(
            f"simulated glass, {name}, {GLASS_MINUTES} min: IoU {scores['mean_iou']:.4f}, "
            f"pixel accuracy {scores['pixel_accuracy']:.4f}{f', paper {published}' if published else ''} ({details})"
        )


def speed(output):
    strips, training = output / "strips" / "images", simulated_glass(output) / "train"
    flawlens("simulate", "glass-edge", "-o", strips.parent, "--count", STRIPS, "--seed", 102)
    peer = float(python("-c", PEER_FORWARD).output)
    print(f"peer's forward pass on a 4000x500 strip: {peer:.2f} s")
    print(f"--help: {statistics.median(flawlens('--help').seconds for _ in range(5)):.2f} s")
    (output / "scale-1.toml").write_text("scale = 1")
    for name, options in (("as planned", []), ("scale 1, as for thin flaws", ["--config", output / "scale-1.toml"])):
        model = output / f"speed {name}"
        flawlens("train", training, "-o", model, "--steps", 300, *options)

        def inspect(images, *options, model=model):
            with tempfile.TemporaryDirectory() as results:
                return flawlens("inspect", model, images, "-o", results, *options).seconds

        cold = statistics.median(inspect(min(strips.iterdir())) for _ in range(5))
        bare, reported = inspect(strips, "--no-report") / STRIPS, inspect(strips) / STRIPS
        print(
            f"{name}: one strip from a cold start {cold:.2f} s; per strip of {STRIPS}, start-up included, "
            f"{bare:.3f} s ({peer / bare:.1f}x the peer), with the report {reported:.3f} s ({peer / reported:.1f}x)"
        )


def main():
    parts = ["speed", *TARGETS, *WITHOUT_PEER, "glass"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts, metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs" / time.strftime("%Y%m%d-%H%M%S"))
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        if part == "speed":
            speed(options.output)
        elif part == "glass":
            glass(options.output)
        else:
            real_set(part, options)
    print(f"Models and reports: {options.output}")


if __name__ == "__main__":
    main()
