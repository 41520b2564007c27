"""Size, speed, score and changed verdicts of exports, beside a peer in OpenVINO int8. Run it on a quiet machine.

    python benchmarks/exporting.py --data FOLDER [PART ...]

FOLDER holds the sets named in docs/benchmarks.md. A part takes the newest model under runs/ that was trained on its
images, or else trains one briefly. Every export is made whatever it loses, and the table says if it would be refused.
"""

import argparse
import json
import os
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from commands import flawlens

from flawlens.api.export import TOLERANCE
from flawlens.evaluation.proof import Proof
from flawlens.inference.runtimes import onnxruntime_predictor, openvino_predictor

RUNS = Path(__file__).parent / "runs"
RECORDED_PEER_SECONDS, TIMES_THE_PEER = 0.25, 3
TRAINING_STEPS = 400
COLUMNS = ("Model", "Export", "MB", "Block", "Network, s", "ONNX Runtime, s", "Score", "Verdicts changed", "By default")


def seconds(predictor, shape):
    batch = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    return min(timeit.repeat(lambda: predictor(batch), number=1, repeat=4))


def peer_seconds(shape):
    """An smp U-Net on ResNet-18, quantised by ONNX Runtime's tool. Untrained, it takes as long."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import segmentation_models_pytorch as smp
    import torch
    from onnxruntime import quantization

    image, network = torch.randn(1, 3, 64, 64), smp.Unet("tu-resnet18", encoder_weights=None, classes=2).eval()
    for parameter in network.parameters():  # Equal biases would be stored once, and then not be quantised.
        parameter.data += 0.01 * torch.randn_like(parameter)
    batches = iter([{"image": image.numpy()}])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    with tempfile.TemporaryDirectory() as folder:
        plain, int8 = Path(folder, "plain.onnx"), Path(folder, "int8.onnx")
        free = {"image": {2: "y", 3: "x"}}
        torch.onnx.export(
            network, image, plain, input_names=["image"], dynamic_axes=free, opset_version=17, dynamo=False
        )
        quantization.quantize_static(
            plain, int8, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
        return seconds(openvino_predictor(int8.read_bytes()), (1, 3, *shape))


def trained(name, task, data, options, *training):
    """Of a set whose file names are its own, any benchmark's model will do."""

    def fits(path):
        card = json.loads(path.read_bytes())
        own = all((data / image).exists() for image in card["data_hashes"] or ["none"])
        return own and card["task"] == task and "cell" not in card["plan"] and not card.get("export")

    if found := list(filter(fits, options.runs.glob("**/model.json"))):
        return max(found, key=lambda path: path.stat().st_mtime).parent
    folder = options.runs / "exporting" / name
    flawlens("train", data, "-o", folder, "--task", task, "--steps", options.steps or TRAINING_STEPS, *training)
    return folder


def simulated(kind, name, options, *settings):
    folder = options.runs / "exporting" / name
    if not folder.exists():
        flawlens("simulate", kind, "-o", folder, *settings)
    return folder


def row(name, model, technique, *data):
    with tempfile.TemporaryDirectory() as scratch:
        folder, anything = Path(scratch, "model"), ["--tolerance", 1, "--verdict-tolerance", 1]
        flawlens("export", model, "-o", folder, *technique, *anything, "--data", *data)
        card = json.loads((folder / "model.json").read_bytes())
        proof = Proof(**card["export"] | {"tolerance": TOLERANCE, "verdict_tolerance": TOLERANCE})
        shape = (1, card["normalisation"]["channels"], *proof.block)
        other = seconds(onnxruntime_predictor((folder / "model.onnx").read_bytes()), shape)
    old, new = proof.original, proof.exported
    cells = (
        name,
        " ".join(map(str, technique)),
        f"{old.size / 1e6:.2f} to {new.size / 1e6:.2f}",
        " × ".join(map(str, reversed(proof.block))),
        f"{old.seconds:.3f} to {new.seconds:.3f} ({proof.speedup:.1f}x)",
        f"{other:.3f}",
        f"{proof.metric} {old.score:.3f} to {new.score:.3f}",
        f"{len(proof.changed)} of {proof.images}",
        "refused" if any(proof.faults()) else "written",
    )
    print(f"| {' | '.join(cells)} |")
    return proof


def glass(options):
    size = ["--shape", "128x512"] if options.steps else []
    data = simulated("glass-edge", "glass", options, "--count", 4, "--seed", 100, *size)
    others = simulated("glass-edge", "other-glass", options, "--count", 10, "--seed", 101, *size)
    proofs = {}
    for name, settings in (("as planned", ""), ("scale 1", "scale = 1")):
        if not (model := options.runs / "exporting" / f"glass {name}").exists():
            (config := model.with_suffix(".toml")).write_text(settings, "utf-8")
            flawlens("train", data, "-o", model, "--steps", options.steps or TRAINING_STEPS, "--config", config)
        proofs[name] = row(f"Simulated glass, {name}", model, ["--int8"], data, "--validation", others)
    peer = peer_seconds(proofs["scale 1"].block)
    best = min(peer, RECORDED_PEER_SECONDS)
    print(f"The peer in OpenVINO int8: {peer:.3f} s, and {RECORDED_PEER_SECONDS} s as recorded. The faster counts.")
    for name, proof in proofs.items():
        times = best / proof.exported.seconds
        met = "met" if times >= TIMES_THE_PEER and proof.loss <= TOLERANCE else "MISSED"
        print(f"{name}: {times:.1f}x the peer, losing {proof.loss:.4f} IoU; target 3x within {TOLERANCE} {met}")


def roads(options, *technique):
    data = options.data / "road-cracks"
    model = trained("road-cracks", "segment", data / "train", options)
    steps = ["--steps", options.steps] if options.steps and technique != ("--int8",) else []
    row("road-cracks", model, [*technique, *steps], data / "train", "--validation", data / options.split)


def detect(options):
    data = options.data / "castings"
    model = trained("castings", "detect", data, options, "--list", data / "by-part-train.txt")
    row("castings", model, ["--int8"], data, "--list", data / f"by-part-{options.split}.txt")


def tiles(task, options):
    data = options.data / "magnetic-tile"
    learnt = data / "train" / "MT_Free" if task == "anomaly" else data / "train"
    model = trained(f"magnetic-tile-{task}", task, learnt, options, "--good", "MT_Free")
    row(f"magnetic-tile, {task}", model, ["--int8"], data / "train", "--validation", data / options.split)


def volumes(options):
    shape = "48x48x48" if options.steps else "160x160x160"
    row(
        "ct-cracks, simulated",
        "ct-cracks",
        ["--int8"],
        simulated("cracks", "ct", options, "--shape", shape, "--count", 4),
    )


PARTS = {
    "glass": glass,
    "segment": lambda options: roads(options, "--int8"),
    "detect": detect,
    "classify": lambda options: tiles("classify", options),
    "anomaly": lambda options: tiles("anomaly", options),
    "3d": volumes,
    "prune": lambda options: roads(options, "--prune", 0.3, "--int8"),
    "binary": lambda options: roads(options, "--binary"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, default=RUNS, help="where models are looked for and kept")
    parser.add_argument("--split", default="test", help="the images to check on")
    parser.add_argument("--steps", type=int, help="a trial run: so many steps, and small simulated images")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
