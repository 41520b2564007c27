import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize, sparse
from scipy.spatial import cKDTree

from flawlens.simulation import points
from flawlens.simulation.cracks import MODELS, bernoulli_walk, crack
from flawlens.simulation.surfaces import brownian_heights
from flawlens.simulation.voronoi import lightest_surface, tessellate

seeded = np.random.default_rng


def gaps(centres, size):
    return cKDTree(centres, boxsize=size).query(centres, 2)[0][:, 1]


@pytest.mark.parametrize("hurst", [0.5, 0.7, 0.95])
@pytest.mark.parametrize("shape", [(200,), (24, 30)])
def test_the_variogram_is_the_lag_to_the_power_of_twice_hurst(hurst, shape):
    rng, lags = seeded(0), np.array([1, 2, 4, 8, 16])
    heights = np.array([brownian_heights(rng, shape, hurst) for _ in range(300)])
    variogram = [np.mean((heights[:, lag:] - heights[:, :-lag]) ** 2) for lag in lags]
    assert np.polyfit(np.log(lags), np.log(variogram), 1)[0] == pytest.approx(2 * hurst, abs=0.05)
    assert variogram[0] == pytest.approx(1, rel=0.15)


def test_point_processes_have_their_intensity_and_their_order():
    size, rng = np.full(3, 12.0), seeded(0)
    random, packed = points.poisson(rng, size, 1), points.force_biased_packing(rng, size, 1)
    clustered = points.matern_cluster(rng, size, 1, members=6, radius=0.7)
    assert [len(each) / size.prod() for each in (clustered, random, packed)] == pytest.approx([1, 1, 1], rel=0.15)
    assert gaps(random, size).mean() == pytest.approx(0.554, rel=0.04)
    assert gaps(clustered, size).mean() < 0.42
    assert np.pi / 6 * np.median(gaps(packed, size)) ** 3 == pytest.approx(0.6, abs=0.05)


def test_clusters_do_not_thin_out_at_the_faces():
    across = points.matern_cluster(seeded(0), np.array([2.0, 20_000]), 3, members=5, radius=1)[:, 0]
    assert np.histogram(across, 8)[0] == pytest.approx(15_000, rel=0.04)


def test_poisson_voronoi_cells_have_the_known_faces_and_area():
    generators = points.poisson(seeded(1), np.full(3, 15.0), 1)
    facets = tessellate(generators)
    inner = (np.abs(generators - 7.5) < 5.5).all(1)
    shares = inner[facets.cells].sum(1)
    assert shares.sum() / inner.sum() == pytest.approx(15.535, rel=0.015)
    assert shares @ facets.areas() / 2 / 11**3 == pytest.approx(2.910, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_the_minimum_cut_weighs_what_the_integer_program_does(seed):
    generators = points.poisson(seeded(seed), np.full(3, 5.0), 1) - 2.5
    facets = tessellate(generators)
    above = generators[:, 0] > 0.4 * generators[:, 1] * generators[:, 2]
    sides = np.where((np.abs(generators) < 1.8).all(1), 0, np.where(above, 1, -1))
    usable = np.flatnonzero((sides[facets.cells] == 0).any(1))
    edges, entries = {}, []
    for column, facet in enumerate(usable):
        ring = facets.corners[facets.starts[facet] : facets.starts[facet + 1]]
        spokes = facets.vertices[ring] - facets.vertices[ring[0]]
        turn = np.sign(np.cross(spokes[:-1], spokes[1:]).sum(0) @ np.diff(generators[facets.cells[facet]], axis=0)[0])
        for one, other in zip(ring, np.roll(ring, -1), strict=True):
            row = edges.setdefault(frozenset((one, other)), len(edges))
            entries.append((turn * np.sign(other - one), row, column))
    signs, rows, columns = np.transpose(entries)
    incidence = sparse.csr_array((signs, (rows.astype(int), columns.astype(int))))
    rim = incidence @ np.diff(above[facets.cells[usable]].astype(int))[:, 0]
    areas = facets.areas()
    program = optimize.milp(
        np.tile(areas[usable], 2),
        constraints=(sparse.hstack([incidence, -incidence]), rim, rim),
        integrality=1,
        bounds=(0, 1),
    )
    assert areas[usable] @ lightest_surface(facets.cells, areas, sides)[usable] == pytest.approx(program.fun, rel=1e-5)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from(MODELS),
    st.sampled_from([0.5, 1, 2, 7]),
    st.sampled_from([((110, 32, 32), None), ((60, 32, 32), (2.5, 1, 1)), ((200, 70), None)]),
    st.sampled_from([{}, {"branches": 1, "variation": 0.5}, {"roughening": 0.8}]),
)
def test_a_crack_separates_top_from_bottom(seed, model, width, grid, traits):
    shape, voxel = grid
    normal, middle = (1, 0.2, -0.1)[: len(shape)], np.divide(shape, 2)
    made = crack(
        seeded(seed), shape, width, model=model, normal=normal, through=middle, voxel=voxel, scale=16, **traits
    )
    pieces = ndimage.label(~made.mask)[0]
    assert not set(pieces[0].flat) & set(pieces[-1].flat) - {0}
    assert made.opening.min() == 0 and made.opening.max() <= 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("shape", "width"), [((48, 48, 48), 7), ((200, 200), 11), ((500, 500), 200)])
def test_the_width_is_the_one_asked_for(model, shape, width):
    mask = crack(seeded(3), shape, width, model=model).mask
    inner = tuple(slice(length // 5, -length // 5) for length in shape)
    depth = ndimage.distance_transform_edt(mask)
    ridge = (mask & (depth == ndimage.maximum_filter(depth, 3)))[inner]
    assert np.median(2 * depth[inner][ridge]) == pytest.approx(width + 0.5, rel=0.12, abs=1)


@pytest.mark.parametrize("width", [0.5, 1, 3, 12])
@pytest.mark.parametrize("voxel", [(1, 1, 1), (0.3, 0.1, 0.1)])
def test_the_open_volume_is_width_times_area_at_any_voxel_size(width, voxel):
    normal, stretch = np.array([1, 0.4, 0.3]), voxel[0] / voxel[1]
    flat = crack(
        seeded(0), (64, 32, 32), width, normal=normal, through=(32, 16, 16), voxel=voxel, scale=1e-200, hurst=0.5
    )
    assert flat.opening.sum(0).mean() * stretch == pytest.approx(width * np.linalg.norm(normal), rel=0.04)


def test_the_width_grows_by_the_chance_per_slice():
    assert bernoulli_walk(seeded(0), 100_000, 0.01).max() == pytest.approx(1000, rel=0.1)
    options = {"normal": (1, 0), "through": (60, 0), "scale": 1e-200, "hurst": 0.5, "growth": 0.02}
    walks = np.array([crack(seeded(seed), (120, 1000), 2, **options).opening.sum(0) for seed in range(20)])
    assert walks.min(1) == pytest.approx(2, abs=0.3)
    assert np.ptp(walks, axis=1).mean() / 1000 == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("shape", [(48, 64, 64), (48, 3000)])
def test_roughening_makes_the_walls_uneven_and_keeps_the_mean_width(shape):
    options = {"normal": np.eye(len(shape))[0], "through": np.divide(shape, 2), "scale": 1e-200, "hurst": 0.5}
    widths = crack(seeded(0), shape, 13, roughening=0.5, **options).mask.sum(0)
    assert widths.mean() == pytest.approx(13, abs=1.3)
    assert widths.std() > 1


def test_a_tip_ends_inside_and_branches_hang_on():
    def mask(seed, **traits):
        return crack(seeded(seed), (300, 300), 4, normal=(1, 0), through=(150, 150), **traits).mask

    for seed in range(6):
        plain, tipped, branched = mask(seed), mask(seed, tip=True), mask(seed, branches=2)
        assert plain[:, [0, -1]].any(0).sum() == 2 and tipped[:, [0, -1]].any(0).sum() == 1
        assert (branched >= plain).all() and branched.sum() > plain.sum()
        assert np.bincount(ndimage.label(branched, np.ones((3, 3)))[0][branched]).max() > 0.9 * branched.sum()


@pytest.mark.parametrize("model", MODELS)
def test_facets_far_larger_than_the_image_still_give_a_crack(model):
    for seed in range(20):
        assert crack(seeded(seed), (32, 40), 2, model=model, through=(16, 20), scale=2000, branches=1).mask[16, 20]
