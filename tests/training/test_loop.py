import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flawlens.errors import UsageError
from flawlens.training.loop import fit
from flawlens.training.mask_loss import segmentation_loss
from flawlens.training.muon import orthogonalised
from flawlens.training.plan import Plan
from flawlens.training.schedule import rate_factor
from flawlens.training.stepping import Objective


def line(rng, slope=3):
    x = rng.normal(size=(32, 1)).astype(np.float32)
    return x, slope * x


def fit_line(tmp_path, validation=(), seconds=0, **settings):
    """The loop knows nothing of images, so a straight line will do as its task."""
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    objective = Objective(line, torch.nn.functional.mse_loss, validation)
    plan = Plan(**{"steps": 150, "learning_rate": 0.1, "weight_decay": 0} | settings)
    history = fit(network, objective, plan, seconds=seconds, checkpoint=tmp_path / "checkpoint")
    return network.weight.item(), history


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "adam"},
        {"optimizer": "sgd"},
        {"optimizer": "sgd", "nesterov": True},
        {"learning_rate": "find", "steps": 400},
    ],
    ids=str,
)
def test_each_optimizer_converges(tmp_path, settings):
    assert fit_line(tmp_path, **settings)[0] == pytest.approx(3, abs=0.05)


def test_weight_decay_pulls_towards_zero(tmp_path):
    assert 0.5 < fit_line(tmp_path, weight_decay=1)[0] < 1.5


def test_early_stopping_gives_back_the_best_weights(tmp_path):
    validation = [line(np.random.default_rng(0), slope=1)]
    slope, history = fit_line(tmp_path, validation, patience=3, learning_rate=0.03)
    assert history.stopped_early
    best_step = min(history.validation, key=lambda entry: entry[1])[0]
    assert best_step + 50 <= len(history.losses) < 100
    assert slope == pytest.approx(1, abs=0.06)


def test_a_run_with_no_time_still_ends(tmp_path):
    assert fit_line(tmp_path, steps=None)[1].progress == 1


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"cut off")
    with pytest.raises(UsageError, match="checkpoint is damaged"):
        fit_line(tmp_path)


@pytest.mark.parametrize("schedule", ["cosine", "step", "time", "exponential"])
def test_schedules_rise_to_the_peak_and_fall_to_the_final_rate(schedule):
    plan = Plan(schedule=schedule, warmup=0.1, final_rate=0.02)
    factors = np.array([rate_factor(plan, step / 100) for step in range(101)])
    assert (np.diff(factors[:11]) > 0).all()
    assert (np.diff(factors[10:]) <= 0).all()
    assert factors[[10, 100]] == pytest.approx([1, 0.02])


@given(seed=st.integers(0, 1000), logit_count=st.sampled_from([1, 3]))
def test_unlabelled_pixels_add_nothing_to_the_loss(seed, logit_count):
    torch.manual_seed(seed)
    logits = torch.randn(2, logit_count, 6, 6, requires_grad=True)
    mask, valid = torch.randint(max(logit_count, 2), (2, 6, 6)), torch.rand(2, 6, 6) < 0.5
    loss = segmentation_loss(logits, mask, valid, dice_weight=1)
    loss.backward()
    assert torch.equal(logits.grad.abs().sum(1) > 0, valid)
    assert loss == segmentation_loss(logits, mask * valid, valid, dice_weight=1)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_evens_out_the_singular_values_and_keeps_the_directions(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    evened = left.T @ orthogonalised(left * torch.logspace(-1, 1, 8) @ right) @ right.T
    torch.testing.assert_close(evened, torch.eye(8), atol=0.35, rtol=0)
