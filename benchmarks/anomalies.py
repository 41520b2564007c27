"""Accuracy and speed of anomaly detection beside anomalib's PatchCore. Run it on a quiet machine.

    python benchmarks/anomalies.py --data FOLDER [--peer SCRIPT --peer-python PYTHON] [PART ...]

FOLDER holds the sets named in docs/benchmarks.md. The part `peer` runs SCRIPT, which fits PatchCore to the good tiles
and scores the test tiles; without it, the peer's recorded figures are shown. Everything goes through the command line.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from commands import flawlens
from PIL import Image

from flawlens.evaluation.wording import describe

TARGETS = {"AUROC": 0.94, "seconds to fit": 120, "seconds an image": 0.06}
RECORDED_PEER = {"AUROC": 0.873, "seconds to fit": 330, "seconds an image": 0.12}
SQUARE = 160
LEAST_CRACK_PIXELS = 150


def fitted(name, good, options):
    """The model, which is kept for later runs, and the seconds that its training took."""
    model, record = options.output / name, options.output / f"{name}.seconds"
    if not record.exists():
        steps = ["--steps", options.steps] if options.steps else []
        record.write_text(str(flawlens("train", good, "--task", "anomaly", "-o", model, *steps).seconds))
    return model, float(record.read_text())


def scored(model, data, scratch):
    flawlens("evaluate", model, data, "-o", scratch / "scores", "--no-report")
    scores = json.loads((scratch / "scores" / "scores.json").read_text("utf-8"))
    print(describe(scores))
    return scores


def tiles(options, scratch):
    data = options.data / "magnetic-tile"
    model, seconds = fitted("tiles", data / "train" / "MT_Free", options)
    auroc = scored(model, data / "test", scratch)["auroc"]
    images = sorted((data / "test").rglob("*.jpg"))
    one, every = (
        flawlens("inspect", model, *batch, "-o", scratch / str(len(batch)), "--no-report").seconds
        for batch in (images[:1], images)
    )
    figures = {"AUROC": auroc, "seconds to fit": seconds, "seconds an image": (every - one) / (len(images) - 1)}
    for name, figure in figures.items():
        met = figure >= TARGETS[name] if name == "AUROC" else figure <= TARGETS[name]
        print(
            f"magnetic-tile, {name}: {figure:.3f}, peer {RECORDED_PEER[name]} as recorded, "
            f"target {TARGETS[name]} {'met' if met else 'MISSED'}"
        )
    print(f"Starting up and inspecting one image: {one:.1f} s")


def cut_squares(source, folder):
    """Squares without a crack and with a clear one, grouped by their photo."""
    rows = ["image,group"]
    for path in sorted((source / "images").iterdir()):
        photo, mask = Image.open(path), np.array(Image.open(source / "masks" / f"{path.stem}.png")) > 0
        for y, x in np.ndindex(photo.height // SQUARE, photo.width // SQUARE):
            box = np.array([x, y, x + 1, y + 1]) * SQUARE
            if not 0 < (cracked := mask[box[1] : box[3], box[0] : box[2]].sum()) < LEAST_CRACK_PIXELS:
                name = f"{'cracked' if cracked else 'good'}/{path.stem}-{y}-{x}.png"
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                photo.crop(box.tolist()).save(folder / name, compress_level=1)
                rows.append(f"{name},{path.stem}")
    (folder / "groups.csv").write_text("\n".join(rows))
    return folder


def roads(options, scratch):
    training, test = (cut_squares(options.data / "road-cracks" / side, scratch / side) for side in ("train", "test"))
    model, seconds = fitted("roads", training, options)
    print(f"road-cracks in squares: AUROC {scored(model, test, scratch)['auroc']:.3f}, fitted in {seconds:.0f} s")


def peer(options, scratch):
    print("PatchCore on magnetic-tile:", flush=True)
    subprocess.run([options.peer_python, options.peer], check=True)


PARTS = {"tiles": tiles, "roads": roads, "peer": peer}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["tiles", "roads"], help=f"of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs" / "anomalies")
    parser.add_argument("--steps", type=int, help="a shorter training, to try the script")
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--peer-python", type=Path, help="of an environment that has anomalib")
    options = parser.parse_args()
    if "peer" in options.parts and not (options.peer and options.peer_python):
        parser.error("the part peer needs --peer and --peer-python")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](options, Path(scratch))


if __name__ == "__main__":
    main()
