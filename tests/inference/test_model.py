import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from specimens import spotted

import flawlens
from flawlens.errors import ImageError, UsageError
from flawlens.inference import runtimes
from flawlens.inference.engine import Engine
from flawlens.inference.normalisation import standardiser
from flawlens.scan import Scan
from flawlens.training.methods import build_network, take_over
from flawlens.training.plan import Plan

IMAGE = spotted(50, (128, 192), classes=2)[0]


def test_tiled_equals_whole(trained):
    scan = Scan(spotted(7, (701, 1003), classes=2)[0])
    tiled = trained.predict(scan, engine=Engine(block_pixels=400**2))
    difference = np.abs(tiled.probabilities.astype(int) - trained.predict(scan).probabilities)
    assert difference.max() <= 1
    assert difference.mean() < 1e-3


@pytest.mark.parametrize("runtime", list(runtimes.RUNTIMES))
def test_a_reloaded_copy_equals_the_saved_weights_on_each_runtime(trained, tmp_path, monkeypatch, runtime):
    network = build_network(Plan(**trained.card.plan), channels=1, class_count=3).eval()
    take_over(network, trained.folder, trained.card, keep_head=True)
    values = standardiser(Scan(IMAGE), trained.card.normalisation)(IMAGE)
    expected = network(torch.from_numpy(values).permute(2, 0, 1)[None]).softmax(1)[0, 1:].detach() * 255

    monkeypatch.setattr(runtimes, "RUNTIMES", {runtime: runtimes.RUNTIMES[runtime]})
    copy = flawlens.load(shutil.copytree(trained.folder, tmp_path / "Modell für Glas"))
    assert (copy.runtime, copy.card, copy.hash) == (runtime, trained.card, trained.hash)
    np.testing.assert_allclose(copy.predict(Scan(IMAGE)).probabilities, expected, atol=0.6)


def test_a_runtime_that_computes_something_else_is_passed_over(trained, monkeypatch):
    def slightly_off(graph):
        predictor = runtimes.onnxruntime_predictor(graph)
        return lambda batch: predictor(batch) + 0.01

    monkeypatch.setitem(runtimes.RUNTIMES, "openvino", slightly_off)
    assert flawlens.load(trained.folder).runtime == "onnxruntime"


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (65, 63)])
def test_any_image_size_is_inspected(trained, shape):
    assert trained.inspect(Scan(spotted(0, shape)[0])).mask.shape == shape


@pytest.mark.parametrize(
    "scan",
    [
        pytest.param(Scan(IMAGE.astype(np.uint16) * 257), id="16 bit"),
        pytest.param(Scan(IMAGE.astype(np.uint16) * 16, bits=12), id="12 bit"),
        pytest.param(Scan(IMAGE.astype(np.uint16)), id="8 bit in 16"),
        pytest.param(Scan(IMAGE / 255), id="float"),
        pytest.param(Scan(np.dstack([IMAGE] * 3), channels=3), id="RGB"),
    ],
)
def test_another_depth_or_channel_count_gives_the_same_mask(trained, scan):
    expected = trained.inspect(Scan(IMAGE)).mask
    assert (trained.inspect(scan).mask != expected).sum() < 0.02 * np.count_nonzero(expected)


@pytest.mark.parametrize(
    "scan",
    [
        pytest.param(Scan(IMAGE.astype(np.uint16) + 30000), id="no scale fits"),
        pytest.param(Scan(np.dstack([IMAGE] * 5), channels=5), id="five channels"),
        pytest.param(Scan(np.where(np.eye(128, 192, 1), np.nan, IMAGE / 255)), id="not finite"),
        pytest.param(Scan(np.stack([IMAGE] * 4)), id="volume"),
    ],
)
def test_what_cannot_be_converted_is_refused(trained, scan):
    with pytest.raises(ImageError):
        trained.inspect(scan)


@pytest.mark.parametrize("image", [np.full_like(IMAGE, 130), IMAGE // 8], ids=["blank", "dark"])
def test_an_image_unlike_the_training_images_is_doubted(trained, image):
    assert trained.inspect(Scan(image)).doubts
    assert not trained.inspect(Scan(IMAGE)).doubts


@pytest.mark.parametrize("name", ["model.json", "model.onnx", "reference.safetensors"])
def test_a_damaged_model_is_refused(trained, tmp_path, name):
    folder = shutil.copytree(trained.folder, tmp_path / "model")
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(UsageError, match=f"{name} is damaged"):
        flawlens.load(folder)


def test_a_newer_model_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(UsageError, match="Upgrade flawlens"):
        flawlens.load(tmp_path)


WATCHED_INSPECTION = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "subprocess.Popen", "os.fork"):
        print(event, arguments, flush=True)
        os._exit(3)

sys.addaudithook(watch)
import flawlens
from flawlens.inference import runtimes

name, model, images, output = sys.argv[1:]
runtimes.RUNTIMES = {name: runtimes.RUNTIMES[name]}
flawlens.inspect(model, images, output)
print(sorted({"torch", "openvino_telemetry", "huggingface_hub"} & set(sys.modules)))
"""


@pytest.mark.parametrize("runtime", list(runtimes.RUNTIMES))
def test_inspecting_opens_no_connection_and_loads_neither_torch_nor_telemetry(trained, tmp_path, runtime):
    images, home = trained.folder.parent / "data" / "images", tmp_path / "home"
    home.mkdir()
    command = [sys.executable, "-c", WATCHED_INSPECTION, runtime, trained.folder, images, tmp_path / "results"]
    finished = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(home)})
    assert (finished.returncode, finished.stdout) == (0, "[]\n"), finished.stderr
    assert (tmp_path / "results" / "report.html").is_file()
    # Telemetry in native code escapes the audit hook, but it first stores a device identifier here.
    assert not list(home.iterdir())
