from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from porous import imaged, specimen
from scipy import ndimage
from specimens import QUICK

import flawlens
from flawlens.api.preparing import planner
from flawlens.errors import UsageError
from flawlens.formats.masks import write_image
from flawlens.training.edge_weights import edge_weights
from flawlens.training.mask_loss import segmentation_loss
from flawlens.training.sampling import Sampler

SPHERES = {"renderer": "approximate", "models": "spheres", "fraction": 0.5, "diameter": 12}
LIGHT = {"atomic_number": 3, "atomic_mass": 240, "density": 0.5}
OPTIONS = dict.fromkeys(("listing", "labels", "spacing", "from_model", "weights"))


@pytest.fixture(autouse=True)
def small_specimens(monkeypatch):
    monkeypatch.setattr("flawlens.training.sections.SHAPES", {2: (3, 64, 64), 3: (32, 32, 32)})


def planned(data, folder, minutes=5, **settings):
    with planner(data, folder / "model", settings, **OPTIONS, minutes=minutes) as plan_job:
        return plan_job(settings)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=3, max_side=14)))
def test_edge_weights_follow_the_distance_to_the_boundary(mask):
    cross = ndimage.generate_binary_structure(mask.ndim, 1)
    inner = ndimage.morphological_gradient(mask.view(np.uint8), footprint=cross) == 0
    expected = 1 + 5 * np.exp(-(ndimage.distance_transform_edt(inner) ** 2) / 8) * (not inner.all())
    assert edge_weights(mask, 5) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("logits", [1, 3])
def test_weights_shift_the_loss_between_pixels_and_do_not_scale_it(logits):
    torch.manual_seed(0)
    found, mask, even = torch.randn(1, logits, 4, 4), torch.eye(4, dtype=torch.uint8)[None], torch.ones(1, 4, 4)
    plain, doubled, uneven = (
        segmentation_loss(found, mask, w, dice_weight=1) for w in (even > 0, 2 * even, even + mask)
    )
    assert doubled == pytest.approx(plain)
    assert uneven != pytest.approx(plain)


def test_unlabelled_sections_train_a_2d_model_of_the_solid(tmp_path):
    data = flawlens.simulate("fibsem", tmp_path / "data", count=2, shape="96x96", config=SPHERES)
    (data / "images").rename(tmp_path / "sections")
    config = QUICK | {"simulated_count": 12, "simulation": {"models": "spheres"}}
    model = flawlens.train(tmp_path / "sections", tmp_path / "model", simulate="fibsem", steps=2, config=config)
    assert (model.classes, model.card.geometry.axes, model.card.is_porous) == (("background", "solid"), 2, True)
    assert model.card.plan["simulation"]["diameter"][0] <= 12 <= model.card.plan["simulation"]["diameter"][1]
    assert "SIMULATED" in model.card.validation["basis"]


def test_real_labels_are_mixed_in_and_alone_validate(tmp_path):
    data = flawlens.simulate("fibsem", tmp_path / "data", count=2, shape="96x96", config=SPHERES)
    job = planned(data, tmp_path, **QUICK, simulate="fibsem", simulated_count=12, simulation={"models": "spheres"})
    (fold,) = job.folds
    assert {bool(job.examples[piece.index].origin) for piece in fold.training} == {True, False}
    assert not any(job.examples[piece.index].origin for piece in fold.validation)


@pytest.mark.parametrize(
    ("every", "spacing", "wish", "axes"),
    [
        (1, None, {}, 3),
        (8, None, {}, 2),
        (1, (1e-4, 1e-5, 1e-5), {}, 2),
        (8, None, {"axes": 3}, 3),
        (1, None, {"method": "pyramid"}, 2),
    ],
)
def test_widely_spaced_sections_train_the_2d_network(tmp_path, every, spacing, wish, axes):
    write_image(tmp_path / "stack.tif", imaged(specimen((72, 64, 64)))[::every][:9], spacing=spacing)
    settings = {"simulate": "fibsem", "simulated_count": 10, "simulation": SPHERES} | wish
    assert planned(tmp_path / "stack.tif", tmp_path, **settings, **QUICK if axes == 2 else {}).plan.axes == axes


def test_a_thin_stack_trains_on_its_labelled_sections(tmp_path):
    solid = specimen((5, 96, 96))
    job = planned([(imaged(solid), solid)], tmp_path, **QUICK, simulate="fibsem", steps=1, simulation=SPHERES)
    assert np.array_equal([each.mask for each in job.examples if not each.origin], solid)


def test_a_short_run_simulates_less(tmp_path):
    write_image(tmp_path / "section.png", imaged(specimen((1, 96, 96)))[0])
    job = planned(tmp_path, tmp_path, minutes=0.25, **QUICK, simulate="fibsem", simulation=SPHERES)
    assert job.plan.simulated_count == round(510 * 0.25 / 4)


@pytest.mark.parametrize("simulation", [{}, {"simulate": "fibsem", "simulated_count": 10, "simulation": SPHERES}])
def test_the_milling_axis_keeps_its_direction(tmp_path, simulation):
    data = flawlens.simulate("fibsem", tmp_path / "data", count=1, shape="32x40x40", config=SPHERES)
    job = planned(data, tmp_path, **simulation)
    rising = [
        replace(each, scan=replace(each.scan, pixels=np.indices(each.mask.shape, np.uint8)[0])) for each in job.examples
    ]
    plan = job.plan.model_copy(
        update={"augmentation": job.plan.augmentation.model_copy(update={"noise": 0, "erasing": 0})}
    )
    sampler = Sampler(rising, job.folds[0].training, job.card.normalisation, plan)
    for seed in range(4):
        images, _, weights = sampler.batch(np.random.default_rng(seed))
        steps = np.diff(images.mean((1, 3, 4)))
        assert (steps > -1e-4).all()
        assert (steps.sum(1) > 0.1).all()
        assert weights.max() == (6 if simulation else 1)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"flip_z": 0.5}, "never turned"),
        ({"task": "detect"}, "segments"),
        ({"simulation": {"diameter": "1um"}}, "--spacing"),
        ({"simulation": {"renderer": "monte-carlo", "energy": 30, "material": LIGHT}}, "pixels deep"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, reason):
    image = np.random.default_rng(0).integers(255, size=(64, 64), dtype=np.uint8)
    with pytest.raises(UsageError, match=reason):
        planned([(image, (image > 99).view(np.uint8))], tmp_path, **QUICK, simulate="fibsem", **settings)
