from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from flawlens.blocks import blocks
from flawlens.filters.levels import GreyLevels
from flawlens.filters.methods import METHODS

LEVELS = GreyLevels(air=50, material=150, noise=5)
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def positions(shape, spacing):
    return (np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2)) * spacing


def scanned(opening):
    blurred = ndimage.gaussian_filter(opening.astype(float), 0.6)
    return (150 - 100 * blurred + np.random.default_rng(0).normal(0, 5, opening.shape)).astype(np.uint8)


@each_method
@pytest.mark.parametrize("width", [3, 7, 14])
@pytest.mark.parametrize(
    "shape, spacing", [((56, 56, 56), (1, 1, 1)), ((28, 56, 56), (2, 1, 1)), ((80, 120), (1.5, 1))]
)
def test_a_tilted_faint_crack_is_found_with_its_width(method, width, shape, spacing):
    normal = np.array([2, 1, 1][: len(shape)])
    crack = np.abs(positions(shape, spacing) @ normal / np.linalg.norm(normal) + 0.1) < width / 2
    scores = method(LEVELS, spacing)(scanned(0.6 * crack))
    middle = tuple(slice(n // 4, -n // 4) for n in shape)
    found, crack = scores[middle] > 0.5, crack[middle]
    assert scores.dtype == np.float32 and scores.min() == 0 and scores.max() <= 1
    assert found[crack].mean() > 0.93
    assert found.sum() / crack.sum() * width == pytest.approx(width, abs=1.5)


@each_method
@pytest.mark.parametrize("shape", [(48, 48, 48), (90, 90)])
def test_pores_edges_and_gaps_between_fibres_are_not_cracks(method, shape):
    where = positions(shape, 1)
    pores = [np.linalg.norm(where, axis=-1) < radius for radius in (2, 4, 7, 12, 18)]
    edge = where[..., 0] + 0.4 * where[..., 1] > 0
    for image in [*map(scanned, pores), scanned(edge), scanned(-0.5 * edge), scanned(0 * edge)]:
        assert (method(LEVELS, (1,) * len(shape))(image) > 0.5).sum() <= 5
    steel = (np.abs(np.abs(where[..., 0]) - 4) < 2) & (np.abs(where[..., 1]) < 2)
    if len(shape) == 3:
        assert (method(LEVELS, (1, 1, 1))(scanned(0 * edge) + 2000.0 * steel) > 0.5).sum() < 0.05 * steel.sum()


@each_method
@pytest.mark.parametrize(
    "shape, spacing", [((150, 20, 21), (1, 1, 1)), ((12, 19, 160), (2, 1, 1)), ((170, 190), (1, 1))]
)
def test_blocks_on_several_threads_equal_the_whole(method, shape, spacing):
    rng = np.random.default_rng(0)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), 9, mode="wrap") for _ in range(2)]
    image = scanned(0.6 * (np.abs(fields[0]) < 0.1 * fields[0].std()) + 0.4 * (fields[1] > 0.5 * fields[1].std()))
    score = method(LEVELS, spacing)
    whole, parts = score(image), list(blocks(shape, 37, score.halo))
    assert (whole > 0.5).any()
    with ThreadPoolExecutor(3) as pool:
        for block, scores in zip(parts, pool.map(lambda block: score(image[block.padded]), parts), strict=True):
            np.testing.assert_array_equal(scores[block.core_in_padded], whole[block.core])
    np.testing.assert_array_equal(score(image, threads=3), whole)


@each_method
def test_scores_do_not_depend_on_the_grey_scale_or_the_memory_layout(method):
    image = scanned(np.abs(positions((40, 50), 1)[..., 0]) < 2)
    other = np.asfortranarray(image.astype(">i2") * 64 - 9000)
    rescaled = GreyLevels(50 * 64 - 9000, 150 * 64 - 9000, 5 * 64)
    np.testing.assert_allclose(method(rescaled, (0.02, 0.02))(other), method(LEVELS, (1, 1))(image), atol=1e-4)


@each_method
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (1, 1, 1), (2, 1, 5), (1, 30, 30)])
def test_tiny_images_and_values_that_are_not_numbers_give_scores(method, shape):
    image = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 50, 150], shape)
    scores = method(LEVELS, (1,) * len(shape))(image)
    assert scores.shape == shape and ((scores >= 0) & (scores <= 1)).all()
