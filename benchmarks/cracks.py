"""Cracks in CT: F1 by width, false alarms and speed of every method, beside SimpleITK and MONAI.

    python benchmarks/cracks.py --data FOLDER [PART ...]

FOLDER holds the CT sets named in docs/benchmarks.md. Only `speed` needs a quiet machine. Trained models are kept in
benchmarks/runs/cracks; delete them to train again. All cracks are simulated, by the one generator that no model here is
trained on. F1 counts a voxel when it or one of its 26 neighbours is in the other mask.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import tifffile

import flawlens
from flawlens.inference.builtin import FILTERS
from flawlens.scan import Scan
from flawlens.simulation.background import measured
from flawlens.simulation.concrete import Mix, concrete
from flawlens.simulation.cracks import MODELS, crack
from flawlens.simulation.impressing import impress

RUNS = Path(__file__).parent / "runs" / "cracks"
HELD_OUT = "brownian"
SEEN = [model for model in MODELS if model != HELD_OUT]
WIDTHS = (1, 3, 5, 9, 15, 20)
BLOCKS = ("ct-concrete-blocks/top_right.tif", "ct-concrete-blocks/bottom_left.tif")
ADAPTED_TO = "ct-concrete-blocks/top_left.tif"
CYLINDER = "ct-concrete-cylinder/concrete_x-ray-bin16.tif"
CEMENT = "ct-cement-porous/cement_128x128x128.tif"
SHALE = "ct-shale-fractured/shale_core_bin3.tif"
PLAIN = Mix(border=0, fibres=0, grain=(40, 100), noise=(0.05, 0.1))
WIDTH_3 = {
    "steps": 250,
    "learning_rate": 0.016,
    "faint_share": 0,
    "levels": [1],
    "concrete_share": 0,
    "simulated_count": 80,
    "simulation": {"models": SEEN, "width": 3},
}
TRAINED = {
    "ct-cracks adapted": {"steps": 500, "simulated_count": 200, "simulation": {"models": SEEN}},
    "riesz, width 3": WIDTH_3 | {"method": "riesz"},
    "unet, width 3": WIDTH_3 | {"method": "unet"},
}
PLATE_SCALES = (0.8, 1.5, 2.5, 4.5)


@cache
def model(data, name):
    if name not in TRAINED:
        return flawlens.load(name)
    folder = RUNS / name.replace(",", "").replace(" ", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory() as scans:
            shutil.copy(data / ADAPTED_TO, scans)
            flawlens.train(scans, folder, simulate="cracks", config=TRAINED[name])
    return flawlens.load(folder)


def in_memory(path):
    scan = flawlens.read(path)
    return Scan(np.asarray(scan), spacing=scan.spacing)


def found(data, name, scan):
    return np.asarray(model(data, name).inspect(scan).mask[...]) > 0


def near(mask):
    for axis in range(3):
        lines = np.moveaxis(mask, axis, 0)
        mask = mask.copy()
        np.moveaxis(mask, axis, 0)[1:] |= lines[:-1]
        np.moveaxis(mask, axis, 0)[:-1] |= lines[1:]
    return mask


def f1(mask, truth):
    if not mask.any():
        return 0.0
    precision, recall = near(truth)[mask].mean(), near(mask)[truth].mean()
    return 2 * precision * recall / max(precision + recall, 1e-9)


def plates(pixels, scales=PLATE_SCALES):
    image = sitk.GetImageFromArray(pixels.astype(np.float32))
    smooth = (sitk.SmoothingRecursiveGaussian(image, scale) * scale**2 for scale in scales)
    measures = (sitk.ObjectnessMeasure(each, objectDimension=2, brightObject=False) for each in smooth)
    return np.max([sitk.GetArrayFromImage(measure) for measure in measures], 0)


def cracked(background, spacing, width, number):
    """At half the contrast of air. Every other crack is evenly filled; in the rest the material shows through."""
    rng = np.random.default_rng([width, number])
    shape = crack(rng, background.pixels.shape, width, model=HELD_OUT, voxel=spacing)
    pixels, mask = impress(rng, background, shape, contrast=0.5, opaque=number % 2 == 1)
    return Scan(pixels, spacing=spacing), mask > 0


def cases(data, files, widths, repeats):
    scans = [in_memory(data / file) for file in files]
    grounds = [(measured(scan.pixels), scan.spacing) for scan in scans for _ in range(repeats)]
    return [[cracked(*ground, width, number) for number, ground in enumerate(grounds)] for width in widths]


def row(name, cells):
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def f1_rows(data, names, by_width):
    for name in names:
        scores = [[f1(found(data, name, scan), truth) for scan, truth in own] for own in by_width]
        row(name, (f"{np.mean(own):.3f} ({min(own):.2f})" for own in scores))


def widths(data, options):
    print("Mean (lowest) F1 on two real concrete blocks that no model was trained on")
    row("width", WIDTHS)
    by_width = cases(data, BLOCKS, WIDTHS, options.repeats)
    f1_rows(data, options.methods, by_width)
    if options.peers:
        thresholds = range(4, 40, 4)
        responses = ([(plates(scan.pixels), truth) for scan, truth in own] for own in by_width)
        scores = np.array([[np.mean([f1(r > t, truth) for r, truth in own]) for t in thresholds] for own in responses])
        row("SimpleITK plates, best threshold", (f"{score:.3f}" for score in scores[:, scores.mean(0).argmax()]))
    print("The same on the concrete cylinder")
    f1_rows(data, ["ct-cracks"], cases(data, [CYLINDER], WIDTHS, 2 * options.repeats))


def wide(data, options):
    print("F1 in simulated concrete: width 50 in 256^3, 200 in 480^3")
    rng = np.random.default_rng(5)
    sides = {50: 256, 200: 480}
    row("width", sides)
    by_width = [
        [cracked(concrete(rng, (side,) * 3, PLAIN), None, width, number) for number in range(options.repeats)]
        for width, side in sides.items()
    ]
    f1_rows(data, [name for name in options.methods if name.startswith("ct-cracks") or name == FILTERS[0]], by_width)


def sound(data, options):
    print("False voxels (false findings) on scans without cracks. ct-cracks was trained on the cement")
    files = (*BLOCKS, ADAPTED_TO, CYLINDER, CEMENT)
    row("scan", (Path(file).stem for file in files))
    for name in options.methods:
        results = (model(data, name).inspect(in_memory(data / file)) for file in files)
        row(name, (f"{np.mean(each.mask[...] > 0):.3%} ({len(each.findings)})" for each in results))


def shale(data, options):
    print("Voxels marked in the shale core, which has real cracks and no labels")
    row("slices", ("25 to 190, fractured", "205 to 255, sound"))
    for name in ("ct-cracks", *FILTERS):
        mask = found(data, name, in_memory(data / SHALE))
        row(name, (mask[25:191].sum(), mask[205:256].sum()))


def speed(data, options):
    import torch
    from monai.networks.nets import BasicUNet

    print("Mvoxel/s from a TIFF file to measures and mask, without a report")
    row("method", ("small, warm", "large, warm", "large, whole command"))
    small = cracked(concrete(np.random.default_rng(1), (128,) * 3, PLAIN), None, 5, 0)[0].pixels
    large = cracked(concrete(np.random.default_rng(2), (options.side,) * 3, PLAIN), None, 5, 0)[0].pixels
    with tempfile.TemporaryDirectory() as folder:
        small_file, large_file = Path(folder, "small.tif"), Path(folder, "large.tif")
        for file, pixels in ((small_file, small), (large_file, large)):
            tifffile.imwrite(file, (pixels * 20_000 + 15_000).clip(0, 65_535).astype(np.uint16))

        def warm(name, file):
            loaded, started = model(data, name), time.perf_counter()
            flawlens.inspect(loaded, file, Path(tempfile.mkdtemp(dir=folder), "out"), report=False)
            return time.perf_counter() - started

        for name in [name for name in options.methods if name != "ct-cracks adapted"]:
            rates = [small.size / min(warm(name, small_file) for _ in range(2))]
            if name not in TRAINED:  # Those two would take minutes.
                rates.append(large.size / warm(name, large_file))
            if name in ("ct-cracks", FILTERS[0]):
                command = [sys.executable, "-m", "flawlens", "inspect", name, large_file, "--no-report", "-o"]
                started = time.perf_counter()
                subprocess.run([*command, Path(folder, name)], check=True, capture_output=True)
                rates.append(large.size / (time.perf_counter() - started))
            row(name, (f"{rate / 1e6:.2f}" for rate in rates))
    print("Peers, in memory, without measures")
    row("SimpleITK plates, 4 scales", [f"{small.size / timeit.timeit(lambda: plates(small), number=1) / 1e6:.2f}"])
    network, batch = BasicUNet(3, 1, 1).eval(), torch.from_numpy(small[None, None, :96, :96, :96].copy())
    with torch.no_grad():
        seconds = min(timeit.repeat(lambda: network(batch), number=1, repeat=2))
    row("MONAI BasicUNet, untrained", [f"{batch.numel() / seconds / 1e6:.2f}"])


PARTS = {part.__name__: part for part in (widths, wide, sound, shale, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--methods", nargs="*", default=["ct-cracks", *TRAINED, *FILTERS])
    parser.add_argument("--repeats", type=int, default=2, help="cracks per width and background")
    parser.add_argument("--side", type=int, default=512, help="of the large volume in `speed`")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="leave SimpleITK out of `widths`")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.data, arguments)
        print()
