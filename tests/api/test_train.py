import shutil
import socket
from itertools import count

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from specimens import QUICK, iou, spotted, write_spotted

import flawlens
from flawlens.errors import UsageError
from flawlens.training import loop


@pytest.fixture
def data(tmp_path):
    return write_spotted(tmp_path / "data")


def weights_of(model):
    return (model.folder / "weights.safetensors").read_bytes()


def test_a_trained_model_finds_each_class_in_a_new_image(trained):
    image, truth = spotted(99, (150, 170), classes=2)
    found = trained.inspect(flawlens.read(image)).mask
    assert min(iou(found == number, truth == number) for number in (1, 2)) > 0.7


def test_the_model_folder_is_complete_and_says_what_its_score_rests_on(trained):
    assert {path.name for path in trained.folder.iterdir()} == {
        "model.json",
        "model.onnx",
        "weights.safetensors",
        "reference.safetensors",
        "training.html",
    }
    assert sorted(path.name for path in trained.folder.parent.iterdir()) == ["data", "model"]
    assert "strip" in trained.card.validation["basis"]
    assert len(trained.card.data_hashes) == 4


def test_steps_and_seed_repeat_exactly_even_across_an_interruption(data, tmp_path, monkeypatch):
    options = {"steps": 8, "config": QUICK | {"dropout": 0.2}}
    unbroken = flawlens.train(data, tmp_path / "unbroken", seed=3, **options)
    assert weights_of(flawlens.train(data, tmp_path / "other", seed=4, **options)) != weights_of(unbroken)

    calls, take_step = count(), loop.take_step

    def interrupt_the_sixth(*arguments, **keywords):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return take_step(*arguments, **keywords)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "take_step", interrupt_the_sixth)
    with pytest.raises(KeyboardInterrupt):
        flawlens.train(data, tmp_path / "resumed", seed=3, **options)
    assert not (tmp_path / "resumed").exists()
    resumed = flawlens.train(data, tmp_path / "resumed", seed=3, **options)
    assert next(calls) == 6 + 3
    assert weights_of(resumed) == weights_of(unbroken)
    assert not list(tmp_path.glob("*checkpoint*"))


def test_fine_tuning_starts_from_the_base_model_and_owns_up_to_what_it_saw(trained, tmp_path):
    data = trained.folder.parent / "data"
    tuned = flawlens.train(data, tmp_path / "tuned", from_model=trained.folder, steps=2, config={"crop": 64})
    image, truth = spotted(99, classes=2)
    assert iou(tuned.inspect(flawlens.read(image)).mask == 2, truth == 2) > 0.6
    assert "already seen" in tuned.card.validation["basis"]
    with pytest.raises(UsageError, match="cannot change"):
        flawlens.train(data, tmp_path / "other", from_model=trained, method="unet", steps=1)


def test_folds_are_kept_as_an_ensemble(tmp_path):
    pairs = [spotted(seed) for seed in range(4)]
    model = flawlens.train(pairs, tmp_path / "model", steps=2, folds=2, ensemble=True, config=QUICK)
    stored = safetensors.numpy.load(weights_of(model))
    assert not np.array_equal(stored["networks.0.head.weight"], stored["networks.1.head.weight"])
    assert "2-fold cross-validation over 4 images" in model.card.validation["basis"]


def test_the_command_prints_its_plan_and_follows_preset_and_config(cli, data, tmp_path):
    config = tmp_path / "plan.toml"
    config.write_text("crop = 32\naugmentation.zoom = 0.5\n")
    options = ["--method", "unet", "--preset", "glass-paper", "--config", config, "--minutes", 0.001]
    status, _, messages = cli("train", data, "-o", tmp_path / "model", *options)
    assert status == 0
    for line in ("crop = 32", "batch_size = 8", "augmentation.zoom = 0.5", "Give it more --minutes"):
        assert line in messages
    assert flawlens.load(tmp_path / "model").card.thresholds == (0.2,)


def blank_masks(data):
    for path in (data / "masks").iterdir():
        Image.new("L", (128, 96)).save(path)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        pytest.param(lambda data: (data / "masks" / "2.png").unlink(), "2.png", id="unpaired"),
        pytest.param(lambda data: Image.new("L", (9, 9), 1).save(data / "masks" / "1.png"), "1.png", id="wrong size"),
        pytest.param(lambda data: (data / "images" / "3.png").write_bytes(b"\x89PNG"), "3.png", id="unreadable"),
        pytest.param(blank_masks, "only one class", id="one class"),
        pytest.param(lambda data: shutil.rmtree(data / "masks"), "no labels", id="no labels"),
    ],
)
def test_bad_data_gets_one_message_and_leaves_nothing_behind(cli, data, tmp_path, spoil, named):
    spoil(data)
    status, _, messages = cli("train", data, "-o", tmp_path / "model", "--steps", 1, "--from-scratch")
    assert status == 2
    assert messages.count("Error:") == 1
    assert named in messages
    assert list(tmp_path.iterdir()) == [data]


def test_an_occupied_output_folder_is_left_alone(data):
    with pytest.raises(UsageError, match="not an empty folder"):
        flawlens.train(data, data / "masks", steps=1)
    assert len(list((data / "masks").iterdir())) == 4


def test_without_a_network_the_message_gives_both_ways_out(data, tmp_path, monkeypatch):
    def unreachable(*arguments, **keywords):
        raise socket.gaierror("no network")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", unreachable)
    with pytest.raises(UsageError, match=r"--weights DIR.*--from-scratch"):
        flawlens.train(data, tmp_path / "model", steps=1)
