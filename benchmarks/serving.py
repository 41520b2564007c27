"""A model on the line: how well a batch overlaps, what the server adds, and whether serving and watching hold up.

    python benchmarks/serving.py [PART ...]

Run it on a quiet machine. The images are simulated 4000x500 strips of a glass edge, and all traffic is on loopback.
"""

import argparse
import base64
import csv
import hashlib
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import httpx
import psutil
from commands import flawlens as command
from PIL import Image

import flawlens
from flawlens.api.batch import WORKERS
from flawlens.inference.engine import Engine, usable_cores
from flawlens.report.ledger import Ledger

CLIENTS = 8
CROP = (0, 100, 128, 228)


def against(is_met, target):
    return f"target {target} {'met' if is_met else 'MISSED'}"


def prepare(folder):
    """Gives the float and the int8 model, and the strips."""
    steps = {
        "train": ["simulate", "glass-edge", "--count", 4, "--seed", 100],
        "strips": ["simulate", "glass-edge", "--count", 10, "--seed", 102],
        "float": ["train", folder / "train", "--steps", 300],
        "int8": ["export", folder / "float", "--data", folder / "train", "--int8"],
    }
    for name, arguments in steps.items():
        if not (folder / name).exists():
            command(*arguments, "-o", folder / name)
    return {name: folder / name for name in ("float", "int8")}, sorted((folder / "strips/images").iterdir())


def timed(function, *arguments, **options):
    """Seconds on the clock, and of all cores together."""
    started = time.perf_counter(), time.process_time()
    function(*arguments, **options)
    return time.perf_counter() - started[0], time.process_time() - started[1]


def batch(model, images):
    with tempfile.TemporaryDirectory() as output:
        return timed(flawlens.inspect, model, images, output, report=False)


def overlap(models, strips, scratch, options):
    (images := scratch / "batch").mkdir()
    for number, strip in enumerate(islice(cycle(strips), options.strips)):
        (images / f"{number}.png").write_bytes(strip.read_bytes())
    for name, folder in models.items():
        model, inputs, engine = flawlens.load(folder), [], Engine(threads=1)
        batch(model, strips[:WORKERS])
        scan = flawlens.read(strips[0])

        def spy(values, model=model, inputs=inputs):
            inputs.append(values)
            return model.predictor(values)

        maps = replace(model, predictor=spy).predict(scan).probabilities
        stages = {
            "network": lambda model=model, inputs=inputs: [model.predictor(values) for values in inputs],
            "reading": lambda: flawlens.read(strips[0]),
            "measuring": lambda m=model, maps=maps, e=engine: m.measure(maps, m.thresholds(), None, e),
        }
        times = {}
        for stage, work in stages.items():
            each = [timed(work) for _ in range(min(options.strips, 15))]
            times[stage] = [statistics.median(column) for column in zip(*each, strict=True)]
        wall, cores = (seconds / options.strips for seconds in batch(model, images))
        share = times["network"][0] / wall
        print(
            f"overlap, {name}: {wall:.3f} s a strip, network alone {times['network'][0]:.3f} s: "
            f"{share:.0%} of its speed, {against(share >= 0.8, '80%')}; {cores / wall:.2f} cores busy"
        )
        costs = {stage: used for stage, (_, used) in times.items()}
        costs["the rest (standardising, doubts, bands, hashes, files)"] = cores - sum(costs.values())
        needed = cores / usable_cores()
        print(f"  with every core busy throughout, this work would take {needed:.3f} s")
        print("  core-ms a strip:", ", ".join(f"{stage} {1000 * used:.0f}" for stage, used in costs.items()))


@contextmanager
def started(*arguments):
    """Yields the process once it has announced itself, and what it said."""
    line = [sys.executable, "-m", "flawlens", *map(str, arguments)]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(line, stdout=log, stderr=log) as process:
        try:
            while not re.search("(Serving|Watching) .*\n", said := Path(log.name).read_text()):
                if process.poll() is not None:
                    sys.exit(said)
                time.sleep(0.05)
            yield process, said
        finally:
            process.kill()


@contextmanager
def serving(model, record):
    with started("serve", model, "--port", 0, "--record", record) as (process, said):
        url = re.search(r"http://127\.0\.0\.1:\d+", said)[0]
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            yield client, psutil.Process(process.pid)


def overhead(models, strips, scratch, options):
    for name, folder in models.items():
        model, times = flawlens.load(folder), []
        with serving(folder, scratch / f"{name}.sqlite") as (client, _):

            def post(strip, mask, client=client):
                client.post("/inspect", params={"mask": mask}, content=strip.read_bytes()).raise_for_status().json()

            # In turns, so that a change in the machine's speed meets all alike. The first rounds warm up.
            for strip in islice(cycle(strips), options.strips // 2 + WORKERS):
                in_memory = timed(lambda model=model, strip=strip: flawlens.inspect(model, strip).findings)
                each = (batch(model, strip), timed(post, strip, True), in_memory, timed(post, strip, False))
                times.append([wall for wall, _ in each])
        medians = [statistics.median(column) for column in zip(*times[WORKERS:], strict=True)]
        for kind, (direct, served) in {"with the mask": medians[:2], "without": medians[2:]}.items():
            added = served / direct - 1
            print(
                f"server, {name}, {kind}: {served:.3f} s, warm inspect {direct:.3f} s: "
                f"{added:+.1%}, {against(added < 0.1, 'under 10%')}"
            )


def crops(strips, folder):
    folder.mkdir(exist_ok=True)
    for strip in strips:
        Image.open(strip).crop(CROP).save(folder / strip.name)
    return sorted(folder.iterdir())


def load(models, strips, scratch, options):
    images = crops(strips, scratch / "crops")
    results = flawlens.inspect(models["int8"], scratch / "crops", scratch / "expected", report=False)
    findings = {image.name: [row for row in results.findings if row["image"] == image.name] for image in images}
    expected = {
        image.name: (image.verdict, image.score, image.totals, findings[image.name], mask.read_bytes())
        for image in results.images
        for mask in [scratch / "expected/masks" / image.name]
    }
    with serving(models["int8"], scratch / "load.sqlite") as (client, server), ThreadPoolExecutor(CLIENTS) as clients:

        def ask(image):
            response = client.post("/inspect", params={"name": image.name}, content=image.read_bytes())
            if response.is_error:
                return "errors"
            answer = response.json()
            rows = [{"image": image.name} | row for row in answer["findings"]]
            found = (answer["verdict"], answer["score"], answer["totals"], rows, base64.b64decode(answer["mask"]))
            return "equal" if found == expected[image.name] else "different"

        outcomes, megabytes, began = Counter(), [], time.perf_counter()
        for _ in range(10):
            outcomes.update(clients.map(ask, islice(cycle(images), options.requests // 10)))
            megabytes.append(server.memory_info().rss / 1e6)
        seconds, total = time.perf_counter() - began, outcomes.total()
    with Ledger(scratch / "load.sqlite") as ledger:
        recorded = sum(1 for _ in ledger.entries())
    print(
        f"load, {total} requests from {CLIENTS} clients in {seconds:.0f} s: {outcomes['errors']} errors, "
        f"{outcomes['equal']} answers equal to inspect's ({len(results.findings)} findings in {len(images)} images), "
        f"{recorded} recorded, {against(outcomes['equal'] == recorded == total, 'all')}"
    )
    growth = megabytes[-1] / megabytes[1] - 1
    print(
        f"  MB after each tenth: {' '.join(f'{size:.1f}' for size in megabytes)}; "
        f"{growth:+.1%} since the second, {against(growth < 0.01, 'no growth (under 1%)')}"
    )


def kill(models, strips, scratch, options):
    contents = [image.read_bytes() for image in crops(strips, scratch / "crops")]
    camera, output, written, rng = scratch / "camera", scratch / "watched", {}, random.Random(0)
    camera.mkdir()

    def expose(seconds):
        """Each file comes in two halves."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            name, content = f"{len(written)}.png", rng.choice(contents)
            with (camera / name).open("wb", buffering=0) as file:
                file.write(content[: len(content) // 2])
                time.sleep(0.01)
                file.write(content[len(content) // 2 :])
            written[name] = hashlib.sha256(content).hexdigest()

    def listed():
        table = output / "images.csv"
        return [row["image"] for row in csv.DictReader(table.read_text().splitlines())] if table.exists() else []

    arguments = ("inspect", models["int8"], camera, "-o", output, "--watch")
    for _ in range(options.kills):
        before = len(listed())
        with started(*arguments):
            expose(0.3)
            while len(listed()) == before:
                expose(0.1)
            expose(rng.uniform(0, 0.3))
    with started(*arguments):
        deadline = time.monotonic() + 60
        while len(listed()) < len(written) and time.monotonic() < deadline:
            time.sleep(0.2)
        time.sleep(2)
    with Ledger(output / "record.sqlite") as ledger:
        entries = list(ledger.entries())
    whole = {e["image"] for e in entries if e["file_hash"] == written[e["image"]] and (output / e["mask"]).is_file()}
    lost, repeated = len(written.keys() - whole), len(entries) - len({entry["image"] for entry in entries})
    agrees = listed() == [entry["image"] for entry in entries]
    print(
        f"watch, {len(written)} files through {options.kills} kills: {lost} lost, {repeated} repeated, images.csv "
        f"{'equals' if agrees else 'DIFFERS from'} the record, {against(agrees and not lost + repeated, 'none')}"
    )


def main():
    parts = {part.__name__: part for part in (overlap, overhead, load, kill)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "runs/serving", help="keeps the models")
    parser.add_argument("--strips", type=int, default=40)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=6)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    models, strips = prepare(options.output)
    # Beside the models, since the system's temporary folder may be in memory, where a durable write costs nothing.
    with tempfile.TemporaryDirectory(dir=options.output) as scratch:
        for part in options.parts:
            parts[part](models, strips, Path(scratch), options)


if __name__ == "__main__":
    main()
