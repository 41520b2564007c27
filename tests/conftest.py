from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import settings
from specimens import QUICK, write_spotted

import flawlens.training  # Before any test imports torch, so that its threads are set up as in a real run.
from flawlens.cli import main
from flawlens.inference.card import GRAPH_FILE, REFERENCE_FILE, Geometry, ModelCard
from flawlens.inference.normalisation import Normalisation

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The public data sets, which cannot be shipped with the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not present")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; gives (exit status, standard output, standard error)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def dark_model(tmp_path_factory):
    """A model folder that needs no training: it marks 8-bit pixels darker than mid grey."""
    import onnx.parser

    from flawlens.inference.model import write_model

    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        dark (float[1, 1, y, x] image) => (float[1, 1, y, x] probabilities) <float gain = {-4}> {
            logits = Mul(image, gain)
            probabilities = Sigmoid(logits)
        }""")
    image = np.linspace(-2, 2, 64, dtype=np.float32).reshape(1, 1, 8, 8)
    reference = safetensors.numpy.save({"image": image, "output": 1 / (1 + np.exp(4 * image))})
    card = ModelCard(
        classes=("background", "flaw"),
        normalisation=Normalisation(
            channels=1,
            accepted_channels=(1, 3),
            full_scales={"uint8": 255},
            per_scan=False,
            means=(0.45, 0.5, 0.8),
            deviations=(0.004, 0.2, 0.3),
        ),
        geometry=Geometry(stride=1, halo=0),
        thresholds=(0.5,),
        min_areas=(1,),
    )
    folder = tmp_path_factory.mktemp("dark-model")
    write_model(folder, card, {GRAPH_FILE: graph.SerializeToString(), REFERENCE_FILE: reference})
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The default network, trained briefly on two classes of spots. Its data are in the folder beside it."""
    folder = tmp_path_factory.mktemp("trained")
    return flawlens.train(write_spotted(folder / "data", classes=2), folder / "model", steps=120, config=QUICK)
