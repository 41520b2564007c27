import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from flawlens.errors import UsageError
from flawlens.measure.pore_sums import surface_density
from flawlens.settings import check
from flawlens.simulation import boolean, fibres, particles, points
from flawlens.simulation.structures import MODELS, Structure, solid

SIZE = np.full(3, 48.0)
RADII = Structure(diameter=8, spread=0.3).radii(None)


def holding(grains, voxel, shape):
    """For each grain, which voxel centres satisfy its inequalities."""
    places = (np.indices(shape).reshape(3, -1).T + 0.5) * voxel
    for centre, quadric, start, stop in zip(
        grains.centres, grains.quadrics, grains.starts, grains.starts[1:], strict=False
    ):
        offsets = places - centre
        yield (np.sum(offsets @ quadric * offsets, 1) <= 1) & (offsets @ grains.planes[start:stop].T <= 1).all(1)


@pytest.mark.parametrize(
    "place", [boolean.spheres, boolean.cubes, particles.particles, lambda *given: boolean.cylinders(*given, 3)]
)
def test_a_voxel_is_solid_where_its_centre_lies_in_a_grain(place):
    shape, voxel = (8, 20, 15), np.array([2.5, 1, 1.3])
    grains = place(np.random.default_rng(0), voxel * shape, 0.4, RADII)
    drawn = grains.drawn(shape, voxel, np.ones(len(grains.centres), np.uint8))
    assert drawn.any() and (drawn.ravel() == np.any(list(holding(grains, voxel, shape)), 0)).all()


@pytest.mark.parametrize("model", MODELS)
def test_the_fraction_is_the_one_asked_for_up_to_the_faces(model):
    structure, rng = (
        Structure(model=model, fraction=0.3, diameter=4, aspect=4, cluster_size=3),
        np.random.default_rng(0),
    )
    volumes = np.array([solid(rng, (32, 64, 64), structure, (2, 1, 1)) for _ in range(2 + 8 * (model in MODELS[:4]))])
    assert volumes.mean() == pytest.approx(0.3, rel=0.05)
    assert volumes[:, [0, -1]].mean() == pytest.approx(0.3, rel=0.12)


@pytest.mark.parametrize(
    ("model", "volume", "surface"),
    [("spheres", 4 / 3 * math.pi, 4 * math.pi), ("cylinders", 4 * math.pi, 10 * math.pi), ("cubes", 8, 24)],
)
def test_the_surface_follows_miles(model, volume, surface):
    structure = Structure(model=model, fraction=0.6, diameter="160nm", aspect=2)
    radii, spacing = structure.radii((1e-5,) * 3), (1e-5,) * 3
    expected = -math.log(0.4) * 0.4 * surface * np.mean(radii**2) / (volume * np.mean(radii**3))
    volumes = [solid(np.random.default_rng(seed), (96,) * 3, structure, spacing) for seed in range(4)]
    assert np.mean([surface_density(each, np.ones(3)) for each in volumes]) == pytest.approx(expected, rel=0.05)


@given(st.sampled_from(["log-normal", "uniform"]), st.floats(0, 0.57))
def test_diameters_have_the_stated_mean_and_spread(distribution, spread):
    radii = Structure(diameter="1um", spread=spread, distribution=distribution).radii((2e-4, 1e-4, 1e-4))
    assert (radii.mean(), radii.std() / radii.mean()) == pytest.approx((5, spread), abs=1e-4)


def test_clusters_leave_larger_voids_than_plain_spheres():
    def unevenness(model):
        volume = solid(np.random.default_rng(0), (64,) * 3, Structure(model=model, fraction=0.3, diameter=3))
        return volume.reshape(8, 8, 8, 8, 8, 8).mean((1, 3, 5)).std()

    assert unevenness("cox-spheres") > 1.5 * unevenness("spheres")


def test_particles_never_overlap():
    grains = particles.particles(np.random.default_rng(0), np.full(3, 20.0), 0.75, RADII)
    assert np.sum(list(holding(grains, np.ones(3), (20,) * 3)), 0).max() == 1


def test_fibres_stay_whole_and_overlap_by_a_tenth_of_a_radius_at_most():
    box, rng = SIZE + 2 * RADII.max(), np.random.default_rng(0)
    balls, numbers = fibres.fibres(rng, SIZE, 0.4, RADII, 10, 0.2)
    radii, same = balls.reach, numbers[:, None] == numbers
    gaps = np.sqrt(sum(np.minimum(d, side - d) ** 2 for side, d in zip(box, along(balls.centres), strict=True)))
    assert ((radii[:, None] + radii - gaps) / np.minimum(radii[:, None], radii))[~same].max() <= 0.1
    assert (np.diagonal(gaps, 1) / radii[1:])[np.diagonal(same, 1)] == pytest.approx(0.5, abs=0.1)


def along(centres):
    return [squareform(pdist(axis[:, None])) for axis in centres.T]


def test_jammed_fibres_are_refused(monkeypatch):
    monkeypatch.setattr(fibres, "ROUNDS", 5)
    with pytest.raises(UsageError, match="jam"):
        fibres.fibres(np.random.default_rng(0), SIZE, 0.9, RADII, 10, 0.2)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_close_pairs_are_all_that_overlap(seed):
    rng = np.random.default_rng(seed)
    centres, radii = rng.random((60, 3)) * SIZE, np.exp(rng.uniform(-1, 2.2, 60))
    gaps = np.sqrt(sum(np.minimum(d, 48 - d) ** 2 for d in along(centres)))
    found = np.sort(points.close_pairs(centres, radii, SIZE)[:2], axis=0).T
    assert sorted(found.tolist()) == np.argwhere(np.triu(gaps <= radii[:, None] + radii, 1)).tolist()


@pytest.mark.parametrize(
    ("choices", "spacing", "reason"),
    [
        ({"model": "particles", "fraction": 0.8}, None, "cannot be packed"),
        ({"model": "fibres", "fraction": 0.6}, None, "the most is 0.4"),
        ({"model": "fibres", "fraction": 0.2, "aspect": 1}, None, "at least 2 diameters"),
        ({"diameter": "15nm"}, (2e-5, 1e-5, 1e-5), "0.75 voxels across"),
        ({"model": "cylinders", "diameter": 5, "aspect": 0.1}, None, "0.5 voxels across"),
        ({"diameter": "200nm"}, None, "--spacing"),
        ({"diameter": "200um"}, (1e-5,) * 3, "larger than the whole"),
        ({"distribution": "uniform", "spread": 0.6}, None, "below zero"),
        ({"model": "particles", "diameter": 2}, None, "as can be placed"),
        ({"diameter": "200"}, None, "with its unit"),
        ({"fraction": 50}, None, "less than 1"),
    ],
)
def test_impossible_structures_are_refused_with_the_reason(choices, spacing, reason):
    with pytest.raises(UsageError, match=reason):
        solid(np.random.default_rng(0), (256,) * 3, check(Structure, choices, "settings"), spacing)
