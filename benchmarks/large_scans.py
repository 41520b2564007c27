"""Memory, speed and scaling of `inspect` on simulated volumes, from the file to the findings.

    python benchmarks/large_scans.py [PART...] [--side 512] [--model ct-cracks] [--folder DIR]

The parts are large, tenfold, findings, large_cracks, workers and graph. Volumes are made of one cube of `--side`
voxels with a wavy crack. The large one is 4 × 4 × 4 such cubes: 8.6 Gvoxel, and as many bytes of disk.

Unless `--model` is given, the first three parts use a network that only averages 3 × 3 × 3 voxels. It takes next to
no time, so that reading, storing, measuring and writing weigh as much as they can. The others use ct-cracks.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import psutil
import safetensors.numpy

import flawlens
from flawlens.inference import budget
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE, Geometry, ModelCard
from flawlens.inference.engine import Engine
from flawlens.inference.model import write_model
from flawlens.inference.normalisation import Normalisation
from flawlens.inference.workers import Threads, task_graph

MEMORY = "2GB"
FULL_SCAN = (2000, 10_000, 10_000)
PORE_PITCH = 6


def light_model(folder: Path) -> Path:
    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        dark (float[1, 1, z, y, x] image) => (float[1, 1, z, y, x] probabilities) {
            mean = AveragePool <kernel_shape = [3, 3, 3], pads = [1, 1, 1, 1, 1, 1]> (image)
            probabilities = HardSigmoid <alpha = -2.0, beta = 0.5> (mean)
        }""")
    image = np.ones((1, 1, 4, 4, 4), np.float32)
    levels: Any = {"full_scales": {"uint8": 255}, "means": (0.4, 0.4, 0.7), "deviations": (0.01, 0.2, 0.3)}
    card = ModelCard(
        classes=("background", "flaw"),
        normalisation=Normalisation(channels=1, accepted_channels=(1,), per_scan=False, **levels),
        geometry=Geometry(stride=1, halo=1, axes=3, bytes_per_pixel=40),
        thresholds=(0.5,),
        min_areas=(2,),
    )
    reference = safetensors.numpy.save({"image": image, "output": 0 * image})
    folder.mkdir()
    write_model(folder, card, {GRAPH_FILE: graph.SerializeToString(), REFERENCE_FILE: reference})
    return folder


def material(shape: Sequence[int]) -> np.ndarray:
    return np.random.default_rng(0).integers(135, 166, shape, np.uint8)


def cracked(side: int) -> np.ndarray:
    """The crack is four voxels wide, and continues into the cubes beside this one."""
    cube, wave = material((side,) * 3), np.sin(np.arange(side) * 2 * np.pi / side)
    heights = (side * (0.45 + 0.1 * wave + 0.07 * wave[:, None])).astype(int)
    for layer in range(4):
        cube[heights + layer, *np.indices(heights.shape)] -= 110
    return cube


def tiled(path: Path, cube: np.ndarray, counts: Sequence[int]) -> Path:
    shape = tuple(np.multiply(cube.shape, counts).tolist())
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for plane in [*cube] * counts[0]:
            file.write(np.tile(plane, counts[1:]))
    return path


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def command_line(model: Any, scan: Path, *options: str, beside: Sequence[int] = ()) -> tuple[float, float, int]:
    """Seconds from a cold start, the peak in MB of it and the processes `beside` it together, and the findings."""
    out, start, peak = scan.with_name("out"), time.perf_counter(), 0
    command = [sys.executable, "-m", "flawlens", "inspect", model, scan, "-o", out, "--mask-format", "zarr", *options]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *map(psutil.Process, beside)]))
        time.sleep(0.02)
    elapsed = time.perf_counter() - start
    if process.returncode:
        raise SystemExit("The inspection failed.")
    with (out / "findings.csv").open("rb") as table:
        findings = sum(1 for _ in table) - 1
    shutil.rmtree(out)
    return elapsed, peak / 1e6, findings


def streamed(model: Any, folder: Path, cube: np.ndarray, counts: Sequence[int]) -> float:
    """Prints one run under the budget; gives its seconds."""
    scan, voxels = tiled(folder / "scan.npy", cube, counts), cube.size * math.prod(counts)
    elapsed, peak, findings = command_line(model, scan, "--memory", MEMORY)
    scan.unlink()
    print(
        f"  {voxels / 1e6:,.0f} Mvoxel, {findings:,} findings: {elapsed:.1f} s, "
        f"{voxels / elapsed / 1e6:.1f} Mvoxel/s, peak {peak:,.0f} MB of {MEMORY}"
    )
    return elapsed


def large(model: Any, folder: Path, side: int, count: int = 4) -> None:
    loaded, cube = flawlens.load(model), cracked(side)
    loaded.inspect(flawlens.Scan(cracked(64)))
    warm = min(seconds(lambda: loaded.inspect(flawlens.Scan(cube))) for _ in range(2))
    print(f"  {side}³, warm and in memory, writing nothing: {cube.size / warm / 1e6:.1f} Mvoxel/s")
    ratio = count**3 * warm / streamed(model, folder, cube, (count,) * 3)
    print(f"  Speed per voxel against that: {ratio:.0%} (target 80%)")


def large_cracks(model: Any, folder: Path, side: int) -> None:
    """An eighth of the large volume, since ct-cracks would take a quarter of an hour over all of it."""
    large(model, folder, side, 2)


def tenfold(model: Any, folder: Path, side: int, cube: np.ndarray | None = None) -> None:
    cube = cracked(side) if cube is None else cube
    once, ten_times = (streamed(model, folder, cube, counts) for counts in ((1, 1, 1), (5, 2, 1)))
    print(f"  Ten times the voxels take {ten_times / once:.1f} times as long (target at most 11)")


def findings(model: Any, folder: Path, side: int) -> None:
    """At the full size, 100,000 pores and a million. They are specks to a crack model, so the light one counts them."""
    pores = [max(2, count * side // 512) for count in (40, 50, 50)]
    block = material(np.multiply(pores, PORE_PITCH))
    block[np.ix_(*(np.isin(np.arange(length) % PORE_PITCH, (1, 2, 3)) for length in block.shape))] -= 110
    tenfold(model, folder, side, block)


def workers(model: Any, folder: Path, side: int) -> None:
    from distributed import Client, LocalCluster

    cube, times = cracked(side), []
    scan, small = tiled(folder / "scan.npy", cube, (3, 2, 1)), tiled(folder / "small.npy", cracked(64), (1, 1, 1))
    options: Any = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": MEMORY}
    for count in (1, 2):
        with LocalCluster(n_workers=count, silence_logs=40, **options) as cluster, Client(cluster) as client:
            # A worker outlives its jobs, so its imports are not timed.
            client.run(lambda: bool(flawlens.inspect(model, small)))
            pids = [*client.run(lambda: psutil.Process().pid).values()]
            elapsed, peak, _ = command_line(model, scan, "--scheduler", cluster.scheduler_address, beside=pids)
        times.append(elapsed)
        speed = 6 * cube.size / elapsed
        print(f"  {count} single-threaded: {elapsed:.1f} s, {speed / 1e6:.1f} Mvoxel/s, peak {peak:,.0f} MB")
    print(f"  Two workers against one: {times[0] / times[1]:.2f}x (target 1.7x)")
    hours = math.prod(FULL_SCAN) / speed / 3600
    print(f"  PROJECTION for 400 GB, if storage keeps up: {hours:.1f} h on 2 cores, {hours / 32 * 60:.0f} min on 64")


def graph(model: Any, folder: Path, side: int) -> None:
    """The largest stage of the full scan: its blocks, its graph and Dask's ordering of it. Nothing is computed."""
    from dask.order import order

    class Unrun(Threads):
        def map(self, function: Any, items: Any, tasks: int, tick: Any) -> list[Any]:
            built = task_graph(function, items)
            ordered, grown = order(built), psutil.Process().memory_info().rss - before
            return [len(ordered), grown]

    scan, geometry = np.broadcast_to(np.uint16(0), FULL_SCAN), flawlens.load(model).card.geometry
    engine = Engine(budget.block_memory(budget.parse_memory(MEMORY)), workers=Unrun())
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    options = {"stride": geometry.stride, "halo": geometry.halo, "bytes_per_pixel": geometry.bytes_per_pixel}
    tasks, grown = engine.gather("flaws", lambda block: scan[block.padded], scan.shape, **options)
    elapsed = time.perf_counter() - start
    print(f"  {scan.nbytes / 1e9:.0f} GB: {tasks:,} tasks in {elapsed:.1f} s (target 30) and {grown / 1e6:.0f} MB")


# First the graph, whose growth in memory would hide in what the other parts have freed.
PARTS = {part.__name__: part for part in (graph, large, large_cracks, tenfold, findings, workers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--model")
    parser.add_argument("--folder", help="Where the volumes are written. It must be a disk, not memory.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        light = light_model(Path(name) / "light")
        for part in given.parts:
            usual = None if part in ("large", "tenfold") else "ct-cracks"
            chosen = None if part == "findings" else given.model or usual
            print(f"{part} ({chosen or 'the light network'})", flush=True)
            PARTS[part](chosen or light, Path(name), given.side)


if __name__ == "__main__":
    main()
