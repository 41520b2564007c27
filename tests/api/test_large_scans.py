import errno
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import safetensors.numpy
import tifffile
import zarr
from distributed import Client, LocalCluster

import flawlens
from flawlens.api import inspector, workspace
from flawlens.console import Ticker
from flawlens.errors import UsageError
from flawlens.formats import arrays, lazy
from flawlens.formats.masks import read_painting, write_image
from flawlens.inference import scratch
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE, Geometry, read_card
from flawlens.inference.engine import Engine
from flawlens.inference.model import Model, write_model
from flawlens.report import maps, views

SPACING = (0.02, 0.02, 0.02)
# So little that the scan below takes several blocks: alone, and with two workers.
TIGHT, TIGHT_FOR_THREE = "430MB", "1180MB"


@pytest.fixture(scope="module")
def model(dark_model, tmp_path_factory):
    """Marks where the mean of 3 × 3 × 3 voxels is dark, so that it needs its halo."""
    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        dark (float[1, 1, z, y, x] image) => (float[1, 1, z, y, x] probabilities) <float gain = {-4}> {
            mean = AveragePool <kernel_shape = [3, 3, 3], pads = [1, 1, 1, 1, 1, 1]> (image)
            logits = Mul(mean, gain)
            probabilities = Sigmoid(logits)
        }""")
    image = np.ones((1, 1, 4, 4, 4), np.float32)
    reference = safetensors.numpy.save({"image": image, "output": 1 / (1 + np.exp(4 * image))})
    card = read_card(dark_model)
    changes = {
        "normalisation": card.normalisation.model_copy(update={"full_scales": {"uint16": 4095}}),
        "geometry": Geometry(stride=2, halo=2, axes=3, bytes_per_pixel=150),
        "min_areas": (200,),
    }
    folder = tmp_path_factory.mktemp("volume-model")
    files = {GRAPH_FILE: graph.SerializeToString(), REFERENCE_FILE: reference}
    write_model(folder, card.model_copy(update=changes), files)
    return folder


@cache
def cracked():
    """A tilted crack across the block, a short one, and a speck."""
    volume = np.random.default_rng(0).normal(3000, 60, (112, 128, 144))
    z, y, x = np.indices(volume.shape, sparse=True)
    volume[(abs(z - 30 - 0.3 * x - 0.1 * y) < 1.6) | ((abs(y - 100) < 1.5) & (z < 25) & (abs(x - 72) < 30))] -= 2000
    volume[98:100, 61:67, 70:75] -= 2000
    return volume.astype(np.uint16)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "block.tif"
    write_image(path, cracked(), spacing=SPACING, compress=False)
    return path


def contents(folder):
    """What a user relies on: the tables, the hashes and the masks."""
    images = json.loads((folder / "results.json").read_bytes())["images"]
    masks = [read_painting(folder / image["mask"]).values.tobytes() for image in images]
    return (folder / "findings.csv").read_text(), [(image["totals"], image["pixel_hash"]) for image in images], masks


@pytest.fixture(scope="module")
def whole(model, scan):
    results = flawlens.inspect(model, scan, scan.parent / "whole", memory="4GB", mesh=True, apertures=True)
    assert [row["spans_x"] for row in results.findings] == [0, 1]
    return results.folder


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": "2GB"}
    with LocalCluster(n_workers=2, **options) as started:
        yield started


def on_step(monkeypatch, name, number, action):
    """Call `action` when `number` blocks of a stage are done. Gives the sizes of the stages as they start."""
    stage, totals = Ticker.stage, {}

    @contextmanager
    def watched(ticker, title, total):
        totals[title], steps = total, iter(range(1, total + 1))
        with stage(ticker, title, total):
            yield lambda: action() if (title, next(steps)) == (name, number) else None

    monkeypatch.setattr(Ticker, "stage", watched)
    return totals


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("side", [76, 85, 100])
def test_a_volume_in_blocks_equals_the_whole(model, tmp_path, side):
    model, volume = flawlens.load(model), flawlens.Scan(cracked()[:80, 50:110, 20:], spacing=SPACING)
    expected = model.inspect(volume)
    found = model.inspect(volume, engine=Engine(scratch=tmp_path, block_pixels=side**3 // 2))
    assert found.mask.core != volume.grid
    assert np.array_equal(found.mask, expected.mask)
    assert [*map(repr, found.findings)] == [*map(repr, expected.findings)] != []


@pytest.mark.parametrize("kind", ["mapped", "compressed", "zarr", "slices"])
def test_each_kind_of_file_streams_to_the_same_results(model, scan, whole, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(lazy, "LARGE_MAP_BYTES", 1000)
    monkeypatch.setattr(lazy, "PIECE_BYTES", 300_000)
    monkeypatch.setattr(maps, "COARSEST_SIDE", 50)
    path = {"compressed": tmp_path / "a.tif", "zarr": tmp_path / "a.zarr", "slices": tmp_path / "a"}.get(kind, scan)
    if kind == "compressed":
        write_image(path, cracked())
    elif kind == "zarr":
        zarr.create_array(path, data=cracked(), chunks=(64, 64, 64))
    elif kind == "slices":
        path.mkdir()
        for z, plane in enumerate(cracked()):
            tifffile.imwrite(path / f"{z}.tif", plane)
    totals = on_step(monkeypatch, "", 0, None)
    out = tmp_path / "out"
    results = flawlens.inspect(model, path, out, spacing=0.02, stack=True, memory=TIGHT, report=False)
    table, *rest = contents(out)
    assert totals["flaws"] > 1
    assert (table.replace(results.images[0].name, str(scan)), *rest) == contents(whole)
    [mask] = (out / "masks").iterdir()
    assert (mask.suffix, flawlens.read(mask).spacing) == (".zarr" if kind == "zarr" else ".tif", SPACING)
    assert not list(tmp_path.glob(".*"))
    if kind == "zarr":
        levels = zarr.open_group(mask)
        assert np.array_equal(levels["2"][...], levels["0"][...].reshape(28, 4, 32, 4, 36, 4).max((1, 3, 5)))


def test_a_volume_gets_its_maps_its_mesh_and_its_report(whole):
    mask, apertures = (read_painting(whole / folder / "block.tif").values for folder in ("masks", "apertures"))
    assert np.array_equal(apertures != 0, mask == 1)
    assert (whole / "meshes/block.vtp").read_bytes().startswith(b"<?xml")
    assert (whole / "apertures/block.csv").read_text().startswith("class,aperture_mm")
    assert 'class="volume"' in (whole / "report.html").read_text()


@pytest.mark.parametrize("layout", [{}, {"tile": (64, 48)}, {"rowsperstrip": 7}, {"planarconfig": "separate"}])
def test_a_very_large_image_is_read_and_written_in_parts(dark_model, tmp_path, monkeypatch, layout):
    image = np.random.default_rng(0).integers(150, 200, (300, 530, 3), np.uint8)
    image[40:260, 100:104] = image[150:153] = 20
    stored = np.moveaxis(image, -1, 0) if "planarconfig" in layout else image
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", compression="zlib" if layout else None, **layout)
    flawlens.inspect(dark_model, tmp_path / "a.tif", tmp_path / "whole", spacing=0.1, report=False)
    for module, limit in ((arrays, "MOST_PIXELS_AT_ONCE"), (inspector, "MOST_RESIDENT_PIXELS"), (views, "BAND_PIXELS")):
        monkeypatch.setattr(module, limit, 50_000)
    assert np.array_equal(flawlens.read(tmp_path / "a.tif").pixels[17:290:3, 45:], image[17:290:3, 45:])
    flawlens.inspect(dark_model, tmp_path / "a.tif", tmp_path / "out", spacing=0.1, memory=TIGHT, probabilities=True)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert flawlens.read(tmp_path / "out/probabilities/a.tif").spacing == (0.1, 0.1)
    with tifffile.TiffFile(tmp_path / "out/masks/a.tif") as mask:
        assert (mask.is_bigtiff, mask.is_ome, mask.pages.first.compression.name) == (True, True, "ADOBE_DEFLATE")


def test_a_png_that_cannot_fit_is_refused_before_it_is_decoded(dark_model, tmp_path):
    write_image(tmp_path / "a.png", np.zeros((6000, 6000), np.uint8))
    with pytest.raises(UsageError, match="only be decoded whole"):
        flawlens.inspect(dark_model, tmp_path / "a.png", tmp_path / "out", memory=TIGHT)


@pytest.mark.parametrize("change", [None, "pixels", "threshold", "spacing"])
def test_a_run_resumes_only_if_nothing_has_changed(model, tmp_path, monkeypatch, change):
    path, out = tmp_path / "a.npy", tmp_path / "out"
    np.save(path, cracked())
    first = on_step(monkeypatch, "flaws", 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        flawlens.inspect(model, path, out, memory=TIGHT, report=False)
    assert not out.exists()
    if change == "pixels":
        before = path.stat()
        np.load(path, "r+")[-1, -1, -1] += 1
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    monkeypatch.undo()
    second = on_step(monkeypatch, "", 0, None)
    options = {"threshold": {"threshold": 0.6}, "spacing": {"spacing": 0.1}}.get(change, {})
    monkeypatch.setattr(Model, "measure", lambda *_: interrupt())
    with pytest.raises(KeyboardInterrupt):
        flawlens.inspect(model, path, out, memory=TIGHT, report=False, **options)
    assert (second.get("flaws", 0) == first["flaws"]) == bool(change)


def test_a_full_disk_is_named_and_the_run_resumes(model, scan, whole, tmp_path, monkeypatch):
    def fill_up():
        monkeypatch.setattr(scratch, "write_atomically", full)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = on_step(monkeypatch, "flaws", 1, fill_up)
    with pytest.raises(UsageError, match=r"the disk is full.*same command again"):
        flawlens.inspect(model, scan, tmp_path / "out", memory=TIGHT)
    assert not (tmp_path / "out").exists()
    monkeypatch.undo()
    second = on_step(monkeypatch, "", 0, None)
    flawlens.inspect(model, scan, tmp_path / "out", memory=TIGHT)
    assert second.get("flaws", 0) < first["flaws"]
    assert contents(tmp_path / "out") == contents(whole)


def plates(folder, count=6):
    folder.mkdir()
    for number in range(count):
        image = np.random.default_rng(number).integers(150, 200, (60, 80), np.uint8)
        image[10:20, 5 : 6 + number] = 0
        write_image(folder / f"{number}.png", image)
    return folder


def test_a_batch_resumes_with_the_images_that_are_missing_changed_or_damaged(dark_model, tmp_path, monkeypatch):
    images, out, inspect, inspected = plates(tmp_path / "in"), tmp_path / "out", Model.inspect, []
    on_step(monkeypatch, "Inspecting", 6, interrupt)
    with pytest.raises(KeyboardInterrupt):
        flawlens.inspect(dark_model, images, out, export="coco")
    monkeypatch.undo()
    for name in ("1.png", "7.png"):
        (images / name).write_bytes((images / "4.png").read_bytes())
    next(tmp_path.glob(".out.unfinished/**/masks/2.png")).write_bytes(b"")
    monkeypatch.setattr(Model, "inspect", lambda m, s, **kw: inspected.append(s.source.name) or inspect(m, s, **kw))
    flawlens.inspect(dark_model, images, out, export="coco")
    assert sorted(inspected) == ["1.png", "2.png", "7.png"]
    flawlens.inspect(dark_model, images, tmp_path / "fresh", export="coco")
    for name in ("results.json", "report.html", "coco/annotations.json"):
        resumed, fresh = (re.sub(r"[\d :-]+UTC", "", (run / name).read_text()) for run in (out, tmp_path / "fresh"))
        assert resumed == fresh


def test_two_runs_cannot_share_an_output(dark_model, tmp_path):
    with workspace.resumable(tmp_path / "out", []), pytest.raises(UsageError, match="Another run"):
        flawlens.inspect(dark_model, plates(tmp_path / "in", 1), tmp_path / "out")


def test_workers_give_the_same_for_a_batch(dark_model, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = [plates(Path("in")), np.asarray(flawlens.read("in/3.png"))]
    Path("in/torn.png").write_bytes(b"\x89PNG")
    rules = {"rule": [{"name": "short", "max_area": "35px"}]}
    here = flawlens.inspect(dark_model, inputs, "here", rules=rules)
    there = flawlens.inspect(dark_model, inputs, "there", rules=rules, scheduler=cluster.scheduler_address)
    assert [image.verdict for image in there.images] == ["accept"] * 3 + ["reject"] * 3 + ["error", "reject"]
    assert (there.findings, Path("there/masks/5.png").read_bytes()) == (
        here.findings,
        Path("here/masks/5.png").read_bytes(),
    )


def test_killing_a_worker_loses_nothing(model, scan, whole, cluster, tmp_path, monkeypatch):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victim = next(iter(client.run(os.getpid).values()))
    killed = []
    on_step(monkeypatch, "flaws", 1, lambda: killed.append(os.kill(victim, signal.SIGKILL)))
    flawlens.inspect(model, scan, tmp_path / "out", memory=TIGHT_FOR_THREE, scheduler=cluster.scheduler_address)
    assert killed
    assert contents(tmp_path / "out") == contents(whole)


KILLED_CLIENT = """
import contextlib, os, signal, sys
from flawlens.cli import main
from flawlens.console import Ticker

@contextlib.contextmanager
def stage(ticker, name, total):
    yield lambda: name == "flaws" and os.kill(os.getpid(), signal.SIGKILL)

Ticker.stage = stage
main(sys.argv[1:])
"""


def test_killing_the_client_loses_nothing(model, scan, whole, cluster, tmp_path, monkeypatch, cli):
    out = tmp_path / "out"
    command = ["inspect", model, scan, "-o", out, "--memory", TIGHT_FOR_THREE, "--scheduler", cluster.scheduler_address]
    assert subprocess.run([sys.executable, "-c", KILLED_CLIENT, *command]).returncode == -signal.SIGKILL
    done = len(list(tmp_path.glob(".out.unfinished/**/flaws/[0-9]*")))
    assert (out.exists(), done > 0) == (False, True)
    status, _, messages = cli(*command)
    assert (status, "Resuming" in messages) == (0, True)
    assert contents(out) == contents(whole)
