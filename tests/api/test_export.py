import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from specimens import iou, spotted

import flawlens
from flawlens.api import export_steps
from flawlens.api.export_data import Opened, divided
from flawlens.datasets import Dataset, Sample
from flawlens.errors import UsageError
from flawlens.evaluation.proof import Proof
from flawlens.inference import runtimes
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE
from flawlens.inference.decoding import classify
from flawlens.scan import Scan

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGE = spotted(50, (101, 150), classes=2)[0]
ANYTHING = {"tolerance": 1, "verdict_tolerance": 1}


@pytest.fixture(scope="module")
def data(trained):
    return trained.folder.parent / "data"


@pytest.fixture(scope="module")
def int8(trained, data, tmp_path_factory):
    return flawlens.export(trained.folder, data, tmp_path_factory.mktemp("int8") / "model", int8=True)


def test_an_int8_export_is_smaller_and_finds_what_the_original_does(trained, int8):
    proof = Proof(**int8.card.export)
    assert (proof.original_hash, proof.images, proof.changed) == (trained.hash, 2, {})
    assert proof.exported.size == (int8.folder / "model.onnx").stat().st_size < 0.4 * proof.original.size
    assert iou(*(model.inspect(Scan(IMAGE)).mask > 0 for model in (trained, int8))) > 0.97
    assert [path.name for path in int8.folder.parent.iterdir()] == ["model"]


def test_the_stated_scores_are_those_of_evaluate(trained, int8):
    checked = [spotted(seed, classes=2) for seed in (1, 3)]
    for side, model in (("original", trained), ("exported", int8)):
        assert int8.card.export[side]["score"] == flawlens.evaluate(model, checked).summary["mean_iou"]


ELSEWHERE = """
import sys, numpy, flawlens
model = flawlens.load(sys.argv[1])
numpy.save(sys.argv[2], model.predictor(numpy.load(sys.argv[2])))
print(model.runtime)
"""


def test_int8_gives_the_same_numbers_on_the_other_runtime_and_without_vnni(int8, tmp_path):
    batch = (IMAGE[None, None, :96, :128] / 20 - 6).astype(np.float32)
    np.save(file := tmp_path / "batch.npy", batch)
    command, older = [sys.executable, "-c", ELSEWHERE, int8.folder, file], os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output(command, env=older, text=True) == "openvino\n"
    for other in (np.load(file), runtimes.onnxruntime_predictor((int8.folder / "model.onnx").read_bytes())(batch)):
        np.testing.assert_allclose(other, int8.predictor(batch), atol=1e-6)


def test_int8_is_refused_if_the_runtimes_disagree(trained, data, tmp_path, monkeypatch):
    monkeypatch.setattr(export_steps, "_calibrated", lambda graph, *rest: graph)
    monkeypatch.setattr(runtimes, "CPU_RUNTIMES", {"one": lambda graph: np.sin, "other": lambda graph: np.tanh})
    with pytest.raises(UsageError, match="would depend on the PC"):
        flawlens.export(trained, data, tmp_path / "model", int8=True)


def test_an_export_that_loses_too_much_is_refused_with_its_figures(trained, data, tmp_path, cli, monkeypatch):
    blind = trained.card.model_copy(update={"min_areas": (10_000, 10_000)})
    files = {name: (trained.folder / name).read_bytes() for name in (GRAPH_FILE, REFERENCE_FILE)}
    monkeypatch.setattr("flawlens.api.export.fine_tuned", lambda *given, **options: (blind, files))
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\nname = "Size"\nmax_length = "5 px"')
    options = ["--binary", "--rules", rules]
    status, output, errors = cli("export", trained.folder, "--data", data, "-o", tmp_path / "model", *options)
    assert status == 1
    assert all(words in output for words in ("Mean IoU", "(was reject, is accept)", "NO SPEED"))
    assert "refused" in errors
    assert list(tmp_path.iterdir()) == [rules]


def test_a_changed_verdict_alone_refuses_an_export(int8):
    proof = Proof(**int8.card.export | {"images": 99, "changed": {"7.png": ("reject", "accept")}})
    assert "changes the verdict on 1 of 99 images" in next(proof.faults())
    assert "7.png (was reject, is accept)" in proof.describe()
    assert not any(proof.model_copy(update={"images": 100}).faults())


def test_pruned_binary_int8_weights_learn_again_and_are_far_smaller(trained, data, tmp_path, monkeypatch):
    monkeypatch.setattr("flawlens.training.slimming.PRUNING_BATCHES", 3)
    monkeypatch.setattr("flawlens.training.running.MOST_VALIDATION_BATCHES", 1)
    exported = flawlens.export(trained, data, tmp_path / "m", int8=True, prune=0.25, binary=True, steps=20, **ANYTHING)
    proof = Proof(**exported.card.export)
    assert proof.exported.size < proof.original.size / 8
    assert proof.exported.score > 0.6
    assert exported.card.normalisation == trained.card.normalisation


def test_without_labels_the_original_sets_the_standard(trained, data, tmp_path):
    images = shutil.copytree(data / "images", tmp_path / "images")
    proof = Proof(**flawlens.export(trained, images, tmp_path / "model").card.export)
    assert (proof.metric, proof.original.score) == ("F1 against the original", 1)
    with pytest.raises(UsageError, match="no labels"):
        flawlens.export(trained, images, tmp_path / "pruned", prune=0.5)


def test_an_anomaly_model_is_checked_on_simulated_flaws_where_there_are_no_real_ones(data, tmp_path):
    model = flawlens.train(data / "images", tmp_path / "model", task="anomaly", steps=2, from_scratch=True)
    proof = Proof(**flawlens.export(model, data / "images", tmp_path / "int8", int8=True, **ANYTHING).card.export)
    assert (proof.metric, proof.images) == ("AUROC", 4)
    assert "SIMULATED" in proof.describe()
    with pytest.raises(UsageError, match="Use --int8"):
        flawlens.export(model, data / "images", tmp_path / "pruned", prune=0.5)


def test_sound_images_prove_nothing(trained, data, tmp_path):
    sound = [(IMAGE, np.zeros_like(IMAGE))]
    with pytest.raises(UsageError, match="show no flaw"):
        flawlens.export(trained, data, tmp_path / "model", int8=True, validation=sound)


def test_an_export_is_not_checked_on_what_it_was_fine_tuned_on(trained, data, tmp_path):
    with pytest.raises(UsageError, match=r"share .*0\.png"):
        flawlens.export(trained, data, tmp_path / "model", prune=0.5, validation=data)


@pytest.mark.parametrize("count", [2, 3, 7, 500])
def test_no_part_is_both_learnt_from_and_checked_on(count):
    samples = [Sample(str(number), None, str(number % count), None) for number in range(2 * count)]
    sides = divided(Opened(Dataset(samples, (), "none"), ""), for_training=False)
    learnt, checked = ({sample.group for sample in side.dataset.samples} for side in sides)
    assert learnt and checked and not learnt & checked
    assert len(learnt | checked) == count


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prune": 30}, "share of channels"),
        ({"prune": 0}, "share of channels"),
        ({"int8": True, "steps": 5}, "--steps"),
        ({"tolerance": float("nan")}, "shares from 0 to 1"),
    ],
)
def test_senseless_options_are_refused(trained, data, tmp_path, options, words):
    with pytest.raises(UsageError, match=words):
        flawlens.export(trained, data, tmp_path / "model", **options)


def test_an_export_is_neither_exported_nor_trained_again(int8, data, tmp_path):
    with pytest.raises(UsageError, match="its original"):
        flawlens.export(int8, data, tmp_path / "model", int8=True)
    with pytest.raises(UsageError, match="its original"):
        flawlens.train(data, tmp_path / "model", from_model=int8, steps=1)


def test_the_python_example_gives_the_same_mask(int8, tmp_path):
    np.save(tmp_path / "image.npy", IMAGE)
    files = [int8.folder, tmp_path / "image.npy", tmp_path / "mask.npy"]
    subprocess.run([sys.executable, EXAMPLES / "segment.py", *files], check=True)
    expected = classify(int8.predict(Scan(IMAGE)).probabilities, int8.card.thresholds)
    assert set(np.unique(expected)) == {0, 1, 2}
    np.testing.assert_array_equal(np.load(files[2]), expected)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs a C compiler on Linux")
def test_the_c_example_gives_the_same_mask(int8, tmp_path):
    package, program = Path(find_spec("openvino").origin).parent, tmp_path / "segment"
    library = [next(package.glob("libs/libopenvino_c.so*")), f"-Wl,-rpath,{package / 'libs'}"]
    subprocess.run(["cc", EXAMPLES / "segment.c", f"-I{package}/include", *library, "-lm", "-o", program], check=True)
    exposure = int8.card.normalisation
    own, typical = ("scan", exposure.deviations[0] * 170), (exposure.means[1] * 255, exposure.deviations[1] * 255)
    numbers = map(str, (int8.card.geometry.stride, 0.5, *(own if exposure.per_scan else typical)))
    image = b"P5 150 101 255\n" + IMAGE.tobytes()
    mask = subprocess.check_output([program, int8.folder / "model.onnx", *numbers], input=image)[-IMAGE.size :]
    expected = int8.predict(Scan(IMAGE)).probabilities[0] > 127
    assert expected.any()
    np.testing.assert_array_equal(np.frombuffer(mask, np.uint8).reshape(IMAGE.shape) > 0, expected)
