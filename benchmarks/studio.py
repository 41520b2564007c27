"""The studio's preview and trained model beside a random forest, from the same strokes. Run it on a quiet machine.

    python benchmarks/studio.py --data FOLDER [PART ...]

FOLDER holds the sets named in docs/benchmarks.md, each with train/ and test/. The strokes of strokes.py go onto the
images of train/, through the requests that the page makes. The forest is ilastik's recipe: filters and 50 trees.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from strokes import scripted_strokes

import flawlens
from flawlens.datasets import open_dataset
from flawlens.datasets.dataset import UNLABELLED
from flawlens.server.base import running
from flawlens.server.studio.app import open_studio
from flawlens.server.studio.images import Place
from flawlens.server.studio.session import Options
from flawlens.server.studio.tiles import SIDE

SETS = ("coating-sem", "superalloy-sem")
LATENCY_TARGET = 1.0
SCORED = np.s_[::2, ::2]
"""Every method is scored on these pixels, since the forest takes long over all of them."""


def verdict(is_met):
    return "met" if is_met else "MISSED"


@contextmanager
def studio(folder, options):
    with open_studio(folder, options) as app, running(app) as url, httpx.Client(base_url=url, timeout=600) as client:
        client.event_hooks["response"] = [httpx.Response.raise_for_status]
        yield client, app.state.session


def copied(samples, folder, prefix):
    """The truth of each copy, by its name."""
    folder.mkdir(parents=True, exist_ok=True)
    return {Path(shutil.copy(s.path, folder / f"{prefix}-{s.path.name}")).name: s.read_mask()[0] for s in samples}


def paint(client, truths):
    """Yields the image after each stroke."""
    for number in range(len(client.get("/api/folder").json()["classes"]), 1 + max(map(np.max, truths.values()))):
        client.post("/api/classes", json={"name": f"class {number}"})
    rng = np.random.default_rng(0)
    for name, truth in truths.items():
        place = {"image": name}
        label = client.get("/api/label", params=place).json()
        for number, points, radius in scripted_strokes(truth, rng):
            edit = {"tool": "brush", "class_number": number, "points": points, "radius": radius}
            label = client.post(
                "/api/label/edit", params=place, json={"revision": label["revision"], "edit": edit}
            ).json()
            yield place


def latency(data):
    with tempfile.TemporaryDirectory() as folder:
        truths = copied(open_dataset(data / SETS[0] / "train").samples, Path(folder), "painted")
        with studio(Path(folder), Options()) as (client, _):
            first, later, seen, began = [], [], set(), time.perf_counter()
            for place in paint(client, truths):
                for y, x in np.ndindex(*(-(-length // SIDE) for length in truths[place["image"]].shape)):
                    client.get("/tiles/label", params=place | {"level": 0, "x": x, "y": y})
                if client.get("/api/preview", params=place).json()["ready"]:
                    client.get("/tiles/preview", params=place | {"level": 0, "x": 0, "y": 0})
                    (later if place["image"] in seen else first).append(time.perf_counter() - began)
                seen.add(place["image"])
                began = time.perf_counter()
    print(
        f"from a stroke to the preview of a 1024x1024 image, over {len(later)} strokes: median "
        f"{statistics.median(later):.2f} s, slowest {max(later):.2f} s, target {LATENCY_TARGET:g} s "
        f"{verdict(max(later) <= LATENCY_TARGET)}; on an image opened just then {max(first):.2f} s"
    )


def forest(images, strokes):
    """Gives the function that predicts the scored pixels of an image."""

    def features(image):
        grey = image.mean(2) if image.ndim == 3 else image
        return multiscale_basic_features(grey.astype("f4"), sigma_min=1, sigma_max=16)

    rows = [features(images[name])[plane != UNLABELLED] for name, plane in strokes.items()]
    classes = [plane[plane != UNLABELLED] for plane in strokes.values()]
    trees = RandomForestClassifier(50, min_samples_leaf=3, n_jobs=2, random_state=0)
    trees.fit(np.concatenate(rows), np.concatenate(classes))

    def predict(name):
        scored = features(images[name])[SCORED]
        return trees.predict(scored.reshape(-1, scored.shape[-1])).reshape(scored.shape[:2])

    return predict


def mean_iou(predict, truths):
    found = np.concatenate([predict(name).ravel() for name in truths])
    truth = np.concatenate([mask[SCORED].ravel() for mask in truths.values()])
    flaws = range(1, truth.max() + 1)
    return np.mean([((found == n) & (truth == n)).sum() / ((found == n) | (truth == n)).sum() for n in flaws])


def accuracy(name, options):
    folder, training = options.output / name, open_dataset(options.data / name / "train")
    painted = copied(training.samples, folder, "painted")
    new = copied(open_dataset(options.data / name / "test", legend=training.legend).samples, folder, "new")
    with studio(folder, Options(config={"steps": options.steps} if options.steps else {})) as (client, session):
        if not session.model():
            list(paint(client, painted))
            client.post("/api/train", json={"minutes": options.minutes})
            while (job := client.get("/api/jobs").json()["train"])["state"] == "running":
                time.sleep(2)
            if job["state"] == "failed":
                sys.exit(job["error"])
        model, head = flawlens.load(folder / session.model()[0]), session.preview.head()
        strokes = {image: session.store.plane(Place(image)) for image in painted}
        methods = {
            "forest": forest({image: np.asarray(flawlens.read(folder / image)) for image in painted | new}, strokes),
            "preview": lambda image: session.preview.whole(head, Place(image))[SCORED],
            "trained": lambda image: model.inspect(flawlens.read(folder / image)).mask[SCORED],
        }
        share = np.mean([(plane != UNLABELLED).mean() for plane in strokes.values()])
        print(f"{name}: {share:.1%} of {len(painted)} images painted, {sum(model.card.validation['steps'])} steps")
        for where, truths in (("the painted images", painted), ("test/", new)):
            peer, preview, trained = (mean_iou(predict, truths) for predict in methods.values())
            print(
                f"  mean IoU on {where}: forest {peer:.3f}; preview {preview:.3f}, {verdict(preview > peer)}; "
                f"trained {trained:.3f}, target {(1 + peer) / 2:.3f} {verdict(2 * trained >= 1 + peer)}"
            )


def main():
    parts = ["latency", *SETS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts, metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=2, help="of each training")
    parser.add_argument("--steps", type=int, help="instead of the minutes")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs" / "studio")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in options.parts:
        latency(options.data) if part == "latency" else accuracy(part, options)


if __name__ == "__main__":
    main()
