"""The FIB-SEM simulator against measured physics, and models that learnt from it alone. Run it on a quiet machine.

    python benchmarks/fibsem.py --data FOLDER [--smoke] [PART ...]

FOLDER holds fibsem-cathode. Models in the output folder are reused. --smoke runs each part at a tiny size, and on
training sections only.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import flawlens
from PIL import Image

from flawlens import load, read
from flawlens.simulation.electrons import MATERIALS, Beam, bulk_tracks
from flawlens.simulation.sem_approximate import approximate
from flawlens.simulation.sem_specimen import specimen_of
from flawlens.simulation.sem_transport import flat_yields, monte_carlo
from flawlens.simulation.structures import Structure, solid
from flawlens.training.plan import as_toml

MEASURED = {"carbon": 0.060, "silicon": 0.164, "copper": 0.309, "gold": 0.506}
SEEN, UNSEEN = ["spheres", "cylinders", "cox-spheres", "particles"], ["cubes", "fibres"]
MICROSCOPE = {"material": "silicon", "energy": 2, "tilt": 38}
CATHODE = {
    "renderer": "approximate",
    "models": "particles",
    "material": "lithium-cobalt-oxide",
    "energy": 2,
    "spread": 0.8,
    "binder": 0.4,
    "grain_contrast": 0,
    "edge_brightening": 0.3,
    "extraction": 0.45,
    "noise": 0.03,
}
"""For the picture only: training is told nothing about the specimen."""
INGREDIENTS = {
    "nothing": {},
    "shine-through": {"shine_through": 0},
    "binder": {"binder": 0},
    "edge brightening": {"edge_brightening": 0},
    "curtaining": {"curtaining": 0},
    "noise and blur": {"noise": 0, "blur": 0},
    "charging, brightness, texture and grain contrast": dict.fromkeys(
        ("charging", "brightness", "texture", "grain_contrast"), 0
    ),
    "histogram matching": {"matching": 0},
    "the fitted feature size": {"diameter": [12, 40]},
}


def verdict(met):
    return "met" if met else "MISSED"


def config(options, name, settings):
    path = options.output / f"{name}.toml"
    path.write_text(as_toml(settings), "utf-8")
    return "--config", path


def trained(options, name, images, length, settings):
    model = options.output / name
    if options.smoke:
        length, settings = ("--steps", 2), settings | {"simulated_count": 10}
    if not model.exists():
        run = flawlens("train", images, "--simulate", "fibsem", "-o", model, *length, *config(options, name, settings))
        steps = sum(load(model).card.validation["steps"])
        print(f"  {name}: {steps} steps in {run.seconds:.0f} s and {run.gigabytes:.1f} GB")
    return model


def physics(options):
    rng = np.random.default_rng(0)

    def backscatter(name, tilt):
        beam = Beam(MATERIALS[name], 20, 20, tilt)
        return flat_yields(rng, beam, bulk_tracks(rng, beam))[1]

    for name, measured in MEASURED.items():
        found = backscatter(name, 0)
        print(f"backscatter, {name}: {found:.3f}, measured {measured}, {verdict(abs(found - measured) <= 0.05)}")
    for tilt in (20, 40, 60):
        found, law = backscatter("silicon", tilt), (1 + np.cos(np.radians(tilt))) ** (-9 / 14**0.5)
        print(f"backscatter, silicon at {tilt}°: {found:.3f}, tilt law {law:.3f}")

    side = 32 if options.smoke else 128
    specimen = specimen_of(rng, solid(rng, (64, side, side), Structure(diameter=20)))
    section = (rng, 0.0, *[np.arange(side) + 0.5] * 2)
    for name, energy in (("silicon", 2), ("silicon", 5), ("copper", 5)):
        beam = Beam(MATERIALS[name], energy, 10, 38, (0, 0.5), 0.6, 20)
        images, seconds = [], []
        for render in (monte_carlo(rng, specimen, beam, 100), approximate(specimen, beam)):
            render(rng, 0.0, np.ones(1), np.ones(1))  # Compiles.
            started = time.process_time()
            images.append(render(*section))
            seconds.append(time.process_time() - started)
        se, bse = (np.corrcoef(full.ravel(), rough.ravel())[0, 1] for full, rough in zip(*images, strict=True))
        print(
            f"approximate against Monte Carlo, {name} at {energy} keV: correlation {se:.2f} (secondary) and "
            f"{bse:.2f} (backscattered), {seconds[0] / seconds[1]:.0f} times as fast"
        )
    for energy in (2, 5):
        settings = MICROSCOPE | {"energy": energy, "models": "spheres", "fraction": 0.5, "diameter": "240nm"}
        with tempfile.TemporaryDirectory() as folder:
            size = ("--count", 1, "--shape", f"{side}x{side}x{side}")
            run = flawlens("simulate", "fibsem", "-o", folder, *size, *config(options, "timed", settings))
        print(f"{side}³, silicon at {energy} keV: {run.seconds:.0f} s, target 60 s {verdict(run.seconds < 60)}")


def unseen(options):
    """Monte Carlo stacks of two structure types. Training sees their images, but neither their masks nor the types."""
    images = options.output / "unseen-images"
    images.mkdir(exist_ok=True)
    for seed, kind in enumerate(UNSEEN, 1):
        if not (folder := options.output / kind).exists():
            size = ("--count", 1, "--shape", "32x32x32") if options.smoke else ("--count", 2, "--shape", "64x112x112")
            settings = MICROSCOPE | {"models": kind, "diameter": [12, 20]}
            flawlens("simulate", "fibsem", "-o", folder, "--seed", seed, *size, *config(options, kind, settings))
        shutil.copytree(folder / "images", images, dirs_exist_ok=True)
    known = {"models": SEEN, "material": MICROSCOPE["material"], "energy": MICROSCOPE["energy"]}
    simulation = known | {"diameter": [10, 24], "renderer": "monte-carlo", "electrons": 12}
    settings = {"axes": 3, "simulated_count": 120, "simulation": simulation}
    model = trained(options, "unseen", images, ("--minutes", 4), settings)
    methods = [load(name) for name in (model, "otsu", "morphological")]
    for kind in UNSEEN:
        rows = []
        for path in sorted((options.output / kind / "images").iterdir()):
            truth = np.asarray(read(options.output / kind / "masks" / path.name)) > 0
            found = [np.asarray(method.predict(read(path)).probabilities[0]) > 127 for method in methods]
            rows.append([*((each != truth).mean() for each in found), abs(found[0].mean() - truth.mean())])
        wrong, otsu, morphological, porosity = 100 * np.mean(rows, 0)
        print(
            f"unseen {kind}: {wrong:.1f} % wrong voxels, target 4 % {verdict(wrong < 4)}; Otsu {otsu:.1f} %, "
            f"morphological {morphological:.1f} %, half of either {verdict(2 * wrong <= min(otsu, morphological))}; "
            f"porosity off by {porosity:.1f} points, target 2 {verdict(porosity <= 2)}"
        )


def unlabelled_sections(options):
    images = options.data / "fibsem-cathode" / "train" / "images"
    return shutil.copytree(images, options.output / "sections", dirs_exist_ok=True)


def iou(options, model, side):
    with tempfile.TemporaryDirectory() as results:
        flawlens("evaluate", model, options.data / "fibsem-cathode" / side, "-o", results, "--no-report")
        (scores,) = json.loads(Path(results, "scores.json").read_text("utf-8"))["classes"].values()
    return scores["iou"]


def real(options):
    sections, side = unlabelled_sections(options), "train" if options.smoke else "test"
    found = iou(options, trained(options, "real", sections, ("--minutes", 10), {}), side)
    print(
        f"fibsem-cathode {side}, no real label, 10 min: IoU {found:.3f}, target 0.80 {verdict(found >= 0.8)}; Otsu "
        f"{iou(options, 'otsu', side):.3f}; with 14 labelled sections, as recorded, a U-Net 0.934 and a forest 0.857"
    )
    with tempfile.TemporaryDirectory() as folder:
        settings = config(options, "alike", CATHODE)
        flawlens("simulate", "fibsem", "-o", folder, "--background", sections, "--count", 4, *settings)
        rows = [
            [np.asarray(read(path)) for path in sorted(each.iterdir())[:4]]
            for each in (sections, Path(folder, "images"))
        ]
    Image.fromarray(np.block(rows)).save(options.output / "real-above-simulated.png")


def ingredients(options):
    """Scored on the masks of the training sections, which no run trains on."""
    sections = unlabelled_sections(options)
    for number, (name, settings) in enumerate(list(INGREDIENTS.items())[: 2 if options.smoke else None]):
        own = {"simulated_count": 120, "simulation": settings}
        model = trained(options, f"without-{number}", sections, ("--steps", 200), own)
        print(f"200 steps, leaving out {name}: IoU {iou(options, model, 'train'):.3f}")


PARTS = {part.__name__: part for part in (physics, unseen, real, ingredients)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--smoke", action="store_true")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    options.output = options.output or Path(__file__).parent / "runs" / ("fibsem-smoke" if options.smoke else "fibsem")
    options.output.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        PARTS[part](options)
    print(f"Models and pictures: {options.output}")


if __name__ == "__main__":
    main()
