import json

import numpy as np
import pytest

import flawlens
from flawlens.errors import UsageError
from flawlens.scan import Scan
from flawlens.simulation.electrons import MATERIALS, Beam, bulk_tracks
from flawlens.simulation.fibsem import signals, stack
from flawlens.simulation.fibsem_settings import Settings
from flawlens.simulation.sem_approximate import approximate
from flawlens.simulation.sem_dirt import Dirt
from flawlens.simulation.sem_fitting import appearance_of, creep
from flawlens.simulation.sem_specimen import specimen_of
from flawlens.simulation.sem_transport import flat_yields, monte_carlo

CLEAN = dict.fromkeys(Dirt.model_fields, 0) | {"shine_through": 1, "drift": 0}
QUICK = {"renderer": "approximate", "models": "spheres", "fraction": 0.5, "diameter": 12, "material": "copper"}
RENDERERS = [lambda rng, *given: monte_carlo(rng, *given, 200), lambda rng, *given: approximate(*given)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def yields(rng, name, tilt=0):
    beam = Beam(MATERIALS[name], 20, 20, tilt)
    return flat_yields(rng, beam, bulk_tracks(rng, beam))


@pytest.mark.parametrize(
    ("name", "measured"), [("carbon", 0.06), ("silicon", 0.164), ("copper", 0.309), ("gold", 0.506)]
)
def test_backscatter_is_as_measured(rng, name, measured):
    assert yields(rng, name)[1] == pytest.approx(measured, abs=0.05)


def test_both_signals_rise_with_tilt(rng):
    upright, tilted = yields(rng, "silicon"), yields(rng, "silicon", 60)
    assert tilted[1] == pytest.approx(0.38, abs=0.04)
    assert tilted[0] / upright[0] == pytest.approx(2, rel=0.15)


def across_a_trench(rng, renderer, depth, **beam):
    solid = np.ones((48, 4, 64), bool)
    solid[:depth, :, 24:40] = False
    render = renderer(rng, specimen_of(rng, solid), Beam(MATERIALS["silicon"], 2, 10, **beam))
    return render(rng, 0.0, np.arange(4) + 0.5, np.arange(64) + 0.5).mean(1)


@pytest.mark.parametrize("renderer", RENDERERS)
def test_edges_are_bright_and_floors_shine_through_less_with_depth(rng, renderer):
    shallow, deep = (across_a_trench(rng, renderer, depth, extraction=0.3, extraction_depth=20) for depth in (4, 30))
    assert deep[:, :8].mean(1) == pytest.approx(1, abs=0.1)
    assert deep[0, 23] > 1.3
    assert (shallow[:, 28:36].mean(1) > 1.5 * deep[:, 28:36].mean(1)).all()
    assert deep[0, 28:36].min() > 0.05


@pytest.mark.parametrize("renderer", RENDERERS)
def test_the_floor_is_shaded_on_the_side_of_the_detector(rng, renderer):
    right, left = (across_a_trench(rng, renderer, 10, detector=(0.0, side))[0] for side in (0.9, -0.9))
    assert right[25:28].mean() > 1.1 * right[36:39].mean()
    assert left[36:39].mean() > 1.1 * left[25:28].mean()


@pytest.mark.parametrize("renderer", ["monte-carlo", "approximate"])
def test_the_mask_is_the_cut_face_whatever_the_drift_and_threads(renderer):
    settings = Settings(**QUICK | CLEAN | {"renderer": renderer, "electrons": 5, "shine_through": 0, "drift": 2})
    one, two = (signals(np.random.default_rng(1), (6, 70, 40), settings, (2e-5, 1e-5, 1e-5), n) for n in (1, 2))
    assert np.array_equal(one, two)
    assert np.array_equal(one[0] > 0, one[1])
    assert one[1].mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("name", Dirt.model_fields)
def test_each_kind_of_dirt_changes_the_image_and_not_the_mask(name):
    clean, dirty = (
        stack(np.random.default_rng(0), (3, 48, 48), Settings(**QUICK | CLEAN | own), None) for own in ({}, {name: 0.7})
    )
    assert np.abs(clean[0].astype(int) - dirty[0]).mean() > 0.5
    assert np.array_equal(clean[1], dirty[1])


def test_binder_is_solid_only_on_request():
    apart, counted = (
        stack(np.random.default_rng(0), (64, 64), Settings(**QUICK, binder=0.8, binder_is_solid=counts), None)
        for counts in (False, True)
    )
    assert np.array_equal(apart[0], counted[0])
    assert (counted[1] >= apart[1]).all()
    assert counted[1].mean() > apart[1].mean() + 0.05


@pytest.mark.parametrize("tilt", [-38, 0, 38])
def test_the_tilt_is_found_from_a_stack(rng, tilt):
    pixels, _ = stack(rng, (12, 96, 64), Settings(**QUICK, tilt=tilt, drift=0), None)
    assert creep(Scan(pixels)) == pytest.approx(np.tan(np.radians(tilt)), abs=0.3)
    assert creep(Scan(rng.random(pixels.shape))) is None


@pytest.mark.parametrize("diameter", [12, 48])
def test_the_feature_size_is_found_within_a_factor_of_two(rng, diameter):
    pixels, _ = stack(rng, (256, 256), Settings(**QUICK | {"diameter": diameter}), None)
    assert diameter / 2 < appearance_of(Scan(pixels)).size < diameter * 2


def test_a_background_lends_its_histogram_and_type(rng, tmp_path):
    mine = rng.gamma(3, 900, (80, 90)).astype(np.uint16)
    flawlens.simulate("fibsem", tmp_path, count=1, background=mine, config=QUICK | {"matching": 1})
    made = np.asarray(flawlens.read(next((tmp_path / "images").iterdir())))
    assert (made.dtype, made.shape) == (mine.dtype, mine.shape)
    assert np.percentile(made, [5, 50, 95]) == pytest.approx(np.percentile(mine, [5, 50, 95]), rel=0.03)


def test_a_stack_is_written_with_its_spacing_and_renderer(tmp_path):
    flawlens.simulate("fibsem", tmp_path, count=1, shape="32x32x32", config=QUICK | {"diameter": "0.1um"})
    assert flawlens.read(next((tmp_path / "images").iterdir())).spacing == pytest.approx((1e-5,) * 3)
    assert json.loads((tmp_path / "simulation.json").read_text())["settings"]["renderer"] == "approximate"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"config": {"models": "fibres", "fraction": 0.7}}, "cannot be packed"),
        ({"config": {"diameter": "5nm"}}, "between the voxels"),
        ({"config": {"diameter": "5 apples"}}, "give one length"),
        ({"config": {"material": "cheese"}}, "choose from carbon"),
        ({"config": {"energy": 30}, "spacing": "2nm"}, "Lower the energy"),
        ({"config": {"diameter": 30}, "shape": "400x400x400"}, "approximate"),
        ({"config": QUICK, "shape": "500x500x500"}, "3.5 GB"),
        ({"background": np.zeros((64, 64), np.uint8)}, "blank"),
    ],
)
def test_impossible_requests_are_refused_with_the_reason(tmp_path, options, reason):
    with pytest.raises(UsageError, match=reason):
        flawlens.simulate("fibsem", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
